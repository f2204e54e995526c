# armada submit examples/store.yaml
jobSetId: store
jobs:
  - name: fill
    command: echo reference > "$DW_PERSISTENT_genome/data"
    directives:
      - "#DW create_persistent type=lustre capacity=10MiB name=genome"
  - name: read
    command: cat "$DW_PERSISTENT_genome/data"
    array: 2
    after: [fill]
    directives:
      - "#DW persistentdw name=genome"
