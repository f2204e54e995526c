# One file for every role. Each reads it at its start.
apiVersion: v1
kind: ConfigMap
metadata: {name: armada, namespace: armada}
data:
  armada.yaml: |
    host: 0.0.0.0
    httpPort: 8080
    # Until this is set, any queue may use any namespace: this one too, with its secrets.
    # kubernetes:
    #   namespaces: {"*": [default]}
