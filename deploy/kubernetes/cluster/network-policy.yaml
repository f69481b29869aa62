# Whoever can connect to a scheduler or a worker can run code with the workers' credentials.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dask
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: scoregate-replay}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: scoregate-replay}
      ports:
        - {port: dask}
