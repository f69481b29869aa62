apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-worker
spec:
  replicas: 8
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: scoregate
          command: [dask, worker]
          args:
            - tcp://dask-scheduler:8786
            - --nthreads=1  # scoring holds the GIL, so add pods instead
            - --no-nanny  # Kubernetes restarts a worker
            - --worker-port=8788
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8787
          envFrom:
            - configMapRef: {name: scoregate-replay-settings}
            - secretRef: {name: scoregate-replay, optional: true}
          ports:
            - {name: dask, containerPort: 8788}
          resources:
            requests: {cpu: "1", memory: 384Mi}
            limits: {memory: 1Gi}
