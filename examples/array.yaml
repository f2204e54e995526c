# armada run examples/array.yaml
jobSetId: squares
jobs:
  # Eight jobs, two to a CPU. Each finds its number, from 0, in ARMADA_ARRAY_INDEX.
  - name: square
    array: 8
    command: echo "$ARMADA_ARRAY_INDEX squared is $((ARMADA_ARRAY_INDEX * ARMADA_ARRAY_INDEX))"
    cpu: 500m
    memory: 64Mi
    retries: 1
    timeout: 1m
