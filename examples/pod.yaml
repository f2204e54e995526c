# armada run examples/pod.yaml
# Armada's own form. Run as local processes, each container is its command and args, and the image is not used.
queue: default
jobSetId: pod-example
jobs:
  - namespace: default
    priority: 0
    labels:
      job: "{JobId}"
    podSpec:
      restartPolicy: Never
      initContainers:
        - name: prepare
          image: busybox:1.36
          command: [echo, "The init container runs first"]
          resources:
            requests: &small {cpu: 100m, memory: 64Mi}
            limits: *small
      containers:
        - name: main
          image: busybox:1.36
          command: [sh, -c]
          args: ['echo "Then $WHO runs, in queue $ARMADA_QUEUE"']
          env:
            - name: WHO
              value: the main container
          resources:
            requests: &large {cpu: 500m, memory: 128Mi}
            limits: *large
