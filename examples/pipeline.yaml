# A graph: three parts, two at a time; then a merge if all succeeded; then tidying up, whatever happened.
jobSetId: pipeline
jobs:
  - name: part
    command: echo "counting $ARMADA_ARRAY_ITEM"
    items: [apples, pears, plums]
    maxParallel: 2
    retries: 2
    retryDelay: 5s
  - name: merge
    command: echo merged
    after: [part]
  - name: tidy
    command: echo tidied
    afterAny: [merge]
