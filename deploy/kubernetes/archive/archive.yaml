apiVersion: apps/v1
kind: Deployment
metadata:
  name: scoregate-archive
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: archive}
  template:
    metadata:
      labels: {app.kubernetes.io/component: archive}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: scoregate
          args: [archive, sink]
          envFrom:
            - configMapRef: {name: scoregate-settings}
            # S3's endpoint, region and credentials, as AWS_* variables.
            - secretRef: {name: scoregate-archive}
          env:
            - name: SCOREGATE_ARCHIVE
              valueFrom:
                secretKeyRef: {name: scoregate-archive, key: SCOREGATE_ARCHIVE}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
