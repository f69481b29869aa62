apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaled-object.yaml]

patches:
  # Or each apply would undo KEDA's count.
  - target: {kind: Deployment, name: scoregate-worker}
    patch: |
      - {op: remove, path: /spec/replicas}

replacements:
  - source: {name: scoregate-settings, fieldPath: data.SCOREGATE_BROKERS}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.bootstrapServers]
  - source: {name: scoregate-settings, fieldPath: data.SCOREGATE_TOPIC_PREFIX}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.topic, spec.triggers.0.metadata.consumerGroup]
        options: {delimiter: ".", index: 0}
  # A worker beyond the partitions would be idle.
  - source: {name: scoregate-settings, fieldPath: data.SCOREGATE_PARTITIONS}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.maxReplicaCount]
