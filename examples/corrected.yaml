# The same Deployment, corrected.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 5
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
              cpu: 10m
              memory: 128Mi
