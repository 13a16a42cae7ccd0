apiVersion: batch/v1
kind: CronJob
metadata: {name: ionsurvey}
spec:
  schedule: "0 6 * * 3"  # the archive changes on Wednesdays at 00:00 UTC; mirrors take a while
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 259200
  jobTemplate:
    spec:
      backoffLimit: 3  # each attempt resumes the one before
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: survey
              image: ionsurvey
              args: [run, wwpdb, --retrain, --workers=4]
              resources:
                requests: {cpu: 4, memory: 24Gi}
                limits: {memory: 24Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: ionsurvey}}
            - {name: tmp, emptyDir: {}}
