apiVersion: apps/v1
kind: Deployment
metadata:
  name: scoregate-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gateway}
    spec:
      terminationGracePeriodSeconds: 100
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: gateway}
      containers:
        - name: scoregate
          args: [gateway]
          envFrom:
            - configMapRef: {name: scoregate-settings}
            - secretRef: {name: scoregate-gateway, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            # Requests keep coming until every node has removed this pod from the Service.
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: scoregate-gateway
spec:
  selector: {app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scoregate-gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
