# The database and its weekly update. The job's workers share its pod and listen on loopback.
resources: [volume.yaml, cronjob.yaml]
images:
  - {name: ionsurvey, newName: registry.example.org/ionsurvey, newTag: 0.3.0}
