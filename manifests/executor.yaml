# One for each cluster. It keeps nothing on disk, so it can be moved or replaced while its jobs run.
apiVersion: apps/v1
kind: Deployment
metadata: {name: armada-executor, namespace: armada}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: &executor {app.kubernetes.io/name: armada, app.kubernetes.io/component: executor}}
  template:
    metadata: {labels: *executor}
    spec:
      serviceAccountName: armada-executor
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: executor
          image: armada-py
          args: [executor, --kubernetes, --config, /etc/armada/armada.yaml, --data, /data/executor]
          envFrom: [{secretRef: {name: armada-executor}}]
          ports: [{name: http, containerPort: 8080}]
          livenessProbe: {httpGet: {path: /health, port: http}, initialDelaySeconds: 10, timeoutSeconds: 30}
          readinessProbe: {httpGet: {path: /ready, port: http}, timeoutSeconds: 10}
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/armada}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: armada}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
