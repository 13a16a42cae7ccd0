# A scheduler, 64 workers and one job, for the first survey of the whole archive.
# Needs the volume from ../weekly and the secret ionsurvey-tls: see docs/guides/deploying.md.
resources: [dask.yaml, job.yaml, network-policy.yaml]
images:
  - {name: ionsurvey, newName: registry.example.org/ionsurvey, newTag: 0.3.0}
labels:
  - pairs: {app.kubernetes.io/part-of: ionsurvey-cluster}
    includeTemplates: true
patches:
  - path: member.yaml
    target: {kind: Deployment|Job}
