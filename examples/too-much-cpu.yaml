# 10M is ten million cores. 10m, a hundredth of one, was meant.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: app
          image: example/api:1
          resources:
            requests:
              cpu: 10M
              memory: 128Mi
