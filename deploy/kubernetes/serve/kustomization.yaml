# The weekly update, and `ionsurvey serve` on the same volume. Apply this instead of ../weekly.
resources: [../weekly, deployment.yaml, service.yaml]
images:
  - {name: ionsurvey, newName: registry.example.org/ionsurvey, newTag: 0.3.0}
patches:
  # A ReadWriteOnce volume is attached to one node, so the weekly job runs beside the server.
  - target: {kind: CronJob}
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/affinity
        value:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - labelSelector: {matchLabels: {app: ionsurvey-serve}}
                topologyKey: kubernetes.io/hostname
