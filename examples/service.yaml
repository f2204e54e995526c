# armada service apply examples/service.yaml
service: docs
minHealthCapacity: 100
roles:
  web:
    count: 2
    command: exec python3 -m http.server --bind 127.0.0.1 "$ARMADA_PORT_HTTP"
    cpu: 100m
    ports: [http]
    health: {http: /}
