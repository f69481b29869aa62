# The brokers, the prefix and the most replicas are filled in from scoregate-settings.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: scoregate-worker
spec:
  scaleTargetRef: {name: scoregate-worker}
  minReplicaCount: 2  # never 0: callers wait for each decision
  maxReplicaCount: 2
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance, so shrink slowly.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: BROKERS
        topic: PREFIX.responses
        consumerGroup: PREFIX.workers
        offsetResetPolicy: earliest
        # For each replica. Workers commit once a second, so one that keeps up still shows up to
        # a second's events as lag.
        lagThreshold: "1000"
    # Gateways shed the requests that workers could not decide in time, which keeps lag low during
    # an overload. The query gives offered load over admitted load, and nothing if none is shed.
    - type: prometheus
      metricType: Value
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090  # set this to your Prometheus
        threshold: "1"
        query: >-
          1 + (sum(rate(scoregate_gateway_shed_requests_total{namespace="scoregate",limit="workers"}[1m])) > 0)
          / clamp_min(sum(rate(scoregate_gateway_wait_seconds_count{namespace="scoregate"}[1m])), 1)
