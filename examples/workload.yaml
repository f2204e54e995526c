# A day on a small cluster: a stream of short jobs, a sweep that can be preempted, and training runs that need every GPU.
seed: 1
nodes:
  - {name: cpu, count: 4, cpu: 32, memory: 128Gi}
  - {name: gpu, count: 2, cpu: 32, memory: 256Gi, gpu: 4}
queues:
  - {name: analysis}
  - {name: sweeps, priorityFactor: 2}
  - {name: training}
jobs:
  - {name: query, queue: analysis, count: 600, every: 10s-4m, runs: 2m-40m, cpu: 8, memory: 16Gi, timeout: 45m}
  - name: sweep
    queue: sweeps
    count: 3
    every: 7h
    array: 150
    runs: 30m-90m
    cpu: 4
    memory: 8Gi
    fails: 0.05
    retries: 1
    priorityClassName: armada-preemptible
    requeueIfPreempted: true
  - {name: train, queue: training, at: 2h, count: 4, every: 5h, gang: 2, runs: 2h-3h, cpu: 24, gpu: 4, timeout: 4h}
