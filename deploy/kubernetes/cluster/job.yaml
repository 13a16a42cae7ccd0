apiVersion: batch/v1
kind: Job
metadata: {name: ionsurvey-whole-archive}
spec:
  backoffLimit: 6  # each attempt resumes the one before
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          args: [run, wwpdb, --retrain, "--scheduler=tls://ionsurvey-scheduler:8786"]
          resources:
            requests: {cpu: 2, memory: 16Gi}
            limits: {memory: 16Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: ionsurvey}}
