# What the Deployments and the Job share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      # Or a Service could set an option: one named scoregate makes SCOREGATE_PORT=tcp://...
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scoregate
          image: scoregate
          env:
            # Dask's own timers would take the GIL from the scoring thread 150 times a second.
            - {name: DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED, value: "False"}
            - {name: DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL, value: 500ms}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # For the replay, this holds its results. A restarted container resumes from them.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
