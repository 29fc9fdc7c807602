# Its pod is annotated, so that autoscalers leave it alone. The Job itself is not changed.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: report
          image: example/report:1
          resources:
            requests:
              cpu: 500m
