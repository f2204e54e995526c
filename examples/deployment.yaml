# armada deploy examples/deployment.yaml
deployment: workers
strategy: AUTO
count: 2
cpu: 100m
command: echo "worker is up"; exec sleep 3600
afterStart: echo registered > state
beforeStop: rm state
