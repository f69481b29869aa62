apiVersion: apps/v1
kind: Deployment
metadata:
  name: scoregate-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
      containers:
        - name: scoregate
          args: [process, --policy, /etc/scoregate/policy-config.yaml]
          envFrom:
            - configMapRef: {name: scoregate-settings}
            - secretRef: {name: scoregate-worker, optional: true}
          volumeMounts:
            # No subPath: a file mounted that way is never updated.
            - {name: policy, mountPath: /etc/scoregate, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: policy
          configMap: {name: scoregate-policy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scoregate-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
