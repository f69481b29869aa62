apiVersion: apps/v1
kind: Deployment
metadata:
  name: scoregate-audit
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: audit}
  template:
    metadata:
      labels: {app.kubernetes.io/component: audit}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: scoregate
          args: [audit, sink]
          envFrom:
            - configMapRef: {name: scoregate-settings}
            - secretRef: {name: scoregate-audit}
          env:
            # Named, so that the pod does not start without it and fall back to SQLite.
            - name: SCOREGATE_DB
              valueFrom:
                secretKeyRef: {name: scoregate-audit, key: SCOREGATE_DB}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
