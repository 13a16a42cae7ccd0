apiVersion: v1
kind: Service
metadata: {name: ionsurvey-scheduler}
spec:
  selector: {app: ionsurvey-scheduler}
  ports: [{name: dask, port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ionsurvey-scheduler}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: ionsurvey-scheduler}
  template:
    metadata:
      labels: {app: ionsurvey-scheduler}
    spec:
      containers:
        - name: main
          command: [dask, scheduler, --protocol=tls, --port=8786, --no-dashboard,
                    "--dashboard-address=127.0.0.1:0"]
          resources:
            requests: {cpu: 1, memory: 4Gi}
            limits: {memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ionsurvey-worker}
spec:
  replicas: 16
  selector:
    matchLabels: {app: ionsurvey-worker}
  template:
    metadata:
      labels: {app: ionsurvey-worker}
    spec:
      containers:
        - name: main
          command: [dask, worker, "tls://ionsurvey-scheduler:8786", --nworkers=4, --nthreads=1,
                    --memory-limit=4GiB, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
          resources:
            requests: {cpu: 4, memory: 16Gi}
            limits: {memory: 17Gi}
