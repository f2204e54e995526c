# One process of `armada up`. List every role's HTTP port, and give each cluster's targets a label of their own.
global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: armada
    authorization:
      credentials_file: token # armada create token prometheus --permission read_metrics > token
    static_configs:
      - targets: ["127.0.0.1:8080"]
        labels: {cluster: main}
