apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}  # two schedulers would split the workers
  selector:
    matchLabels: {app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/component: scheduler}
    spec:
      containers:
        # It gets no credentials, because it reads no events.
        - name: scoregate
          command: [dask, scheduler]
          args: [--port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:8787"]
          ports:
            - {name: dask, containerPort: 8786}
          readinessProbe:
            tcpSocket: {port: dask}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app.kubernetes.io/component: scheduler}
  ports:
    - {name: dask, port: 8786, targetPort: dask}
