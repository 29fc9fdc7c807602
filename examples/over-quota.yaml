# Five replicas of one core each, where quota.yaml allows four cores.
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
              cpu: 1
              memory: 128Mi
