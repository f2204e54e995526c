# The server, scheduler and ingester, on a Pulsar and a PostgreSQL that you have. They keep nothing on disk that matters.
apiVersion: v1
kind: Service
metadata: {name: armada, namespace: armada}
spec:
  selector: {app.kubernetes.io/name: armada, app.kubernetes.io/component: server}
  ports: [{name: grpc, port: 50051}, {name: http, port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: armada-server, namespace: armada}
spec:
  replicas: 2
  selector: {matchLabels: &server {app.kubernetes.io/name: armada, app.kubernetes.io/component: server}}
  template:
    metadata: {labels: *server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: server
          image: armada-py
          args: [server, --port, "50051", --no-tls, --config, /etc/armada/armada.yaml, --data, /data/server]
          envFrom: [{secretRef: {name: armada-stores}}, {secretRef: {name: armada-server}}]
          ports: [{name: http, containerPort: 8080}, {name: grpc, containerPort: 50051}]
          livenessProbe: {httpGet: {path: /health, port: http}, initialDelaySeconds: 10, timeoutSeconds: 30}
          readinessProbe: {tcpSocket: {port: grpc}} # Leases are renewed through it even while the database is away.
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/armada}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: armada}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: armada-scheduler, namespace: armada}
spec:
  replicas: 2 # One leads and one stands by.
  selector: {matchLabels: &scheduler {app.kubernetes.io/name: armada, app.kubernetes.io/component: scheduler}}
  template:
    metadata: {labels: *scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: scheduler
          image: armada-py
          args: [scheduler, --config, /etc/armada/armada.yaml, --data, /data/scheduler]
          envFrom: [{secretRef: {name: armada-stores}}]
          ports: [{name: http, containerPort: 8080}]
          livenessProbe: {httpGet: {path: /health, port: http}, initialDelaySeconds: 10, timeoutSeconds: 30}
          readinessProbe: {httpGet: {path: /ready, port: http}, timeoutSeconds: 10}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/armada}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: armada}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: armada-ingester, namespace: armada}
spec:
  replicas: 1
  selector: {matchLabels: &ingester {app.kubernetes.io/name: armada, app.kubernetes.io/component: ingester}}
  template:
    metadata: {labels: *ingester}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: ingester
          image: armada-py
          args: [ingester, --config, /etc/armada/armada.yaml, --data, /data/ingester]
          envFrom: [{secretRef: {name: armada-stores}}]
          ports: [{name: http, containerPort: 8080}]
          livenessProbe: {httpGet: {path: /health, port: http}, initialDelaySeconds: 10, timeoutSeconds: 30}
          readinessProbe: {httpGet: {path: /ready, port: http}, timeoutSeconds: 10}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/armada}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: armada}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
