apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: scoregate
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: scoregate}
  podTargetLabels: [app.kubernetes.io/component]
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
