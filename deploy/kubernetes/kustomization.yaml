# Edit this file: the keda component takes its settings from here. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: scoregate

resources:
  - ../live-policy
  - worker.yaml
  - gateway.yaml
  - audit.yaml

components:
  # The archive sink, which needs the Secret scoregate-archive.
  # - archive
  # Each of these needs its operator. Remove those that your cluster lacks.
  - keda
  - pod-monitor

images:
  - {name: scoregate, newName: scoregate, newTag: 0.2.0}

configMapGenerator:
  # Any option that is no secret. A change replaces the pods.
  - name: scoregate-settings
    literals:
      - SCOREGATE_BROKERS=kafka.kafka.svc:9092  # with its namespace, as KEDA calls from another
      - SCOREGATE_TOPIC_PREFIX=scoregate
      - SCOREGATE_PARTITIONS=12
      - SCOREGATE_UPSTREAM=https://api.openai.com/v1

patches:
  - {path: every-pod.yaml, target: {kind: Deployment}}

labels:
  - pairs: {app.kubernetes.io/name: scoregate}
    includeSelectors: true
