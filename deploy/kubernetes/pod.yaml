# What every Readroom pod has in common.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: readroom
          image: readroom
          env:
            - {name: READROOM_CONFIG, value: /etc/readroom/readroom.toml}
            - {name: READROOM_BROKER_URL, value: "redis://redis:6379/0"}
            - {name: READROOM_HOST, value: 0.0.0.0}
            - {name: READROOM_PROBE_PORT, value: "8081"}
          envFrom: [{secretRef: {name: readroom}}]
          volumeMounts: [{name: settings, mountPath: /etc/readroom, readOnly: true}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 4Gi}}
          # No liveness probe: the supervisor restarts what dies, hangs or takes no messages.
          readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 5}
      volumes: [{name: settings, configMap: {name: settings}}]
