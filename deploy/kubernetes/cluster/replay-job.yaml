apiVersion: batch/v1
kind: Job
metadata:
  name: replay
spec:
  backoffLimit: 3  # set it to 0 with a gate, or a failed gate repeats the replay and its paid calls
  template:
    metadata:
      labels: {app.kubernetes.io/component: client}
    spec:
      restartPolicy: OnFailure  # keeps the pod's volume, so the same --id resumes
      containers:
        - name: scoregate
          args:
            - replay
            - --scheduler=tcp://dask-scheduler:8786
            - --policy=/etc/scoregate/policy-config.yaml
            - --since=24h
            - --id=candidate
          envFrom:
            - configMapRef: {name: scoregate-replay-settings}
            - secretRef: {name: scoregate-replay, optional: true}
          volumeMounts:
            - {name: policy, mountPath: /etc/scoregate, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 512Mi, ephemeral-storage: 50Gi}  # 50 million events
            limits: {memory: 1Gi}
      volumes:
        - name: policy
          configMap: {name: scoregate-candidate}
