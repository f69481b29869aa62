apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: scoregate-policy
    files: [policy-config.yaml]
    options:
      disableNameSuffixHash: true  # a new name would replace the pods; this way they reload
