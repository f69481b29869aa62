# A Dask cluster and one replay on it. Edit this file and replay-job.yaml; see docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: scoregate-replay

resources:
  - scheduler.yaml
  - workers.yaml
  - network-policy.yaml
  - replay-job.yaml

# One image for all pods, because a replay refuses a worker with another engine version.
images:
  - {name: scoregate, newName: scoregate, newTag: 0.2.0}

configMapGenerator:
  # For the replay and the workers. The Secret scoregate-replay holds their credentials.
  - name: scoregate-replay-settings
    literals:
      - SCOREGATE_BROKERS=kafka.kafka.svc:9092
      - SCOREGATE_TOPIC_PREFIX=scoregate
      - DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=5m  # a new node must first pull the image
  - name: scoregate-candidate
    files: [policy-config.yaml]

patches:
  - {path: every-pod.yaml, target: {kind: Deployment|Job}}

labels:
  - pairs: {app.kubernetes.io/name: scoregate-replay}
    includeSelectors: true
    includeTemplates: true
