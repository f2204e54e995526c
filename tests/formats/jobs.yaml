jobSetId: ended
jobs:
  - {name: greets, command: echo hello >&2, clientId: once, labels: {job: "{JobId}"}}
  - {name: fails-twice, command: exit 3, retries: 1, priority: 7}
  - {name: too-large, command: "true", cpu: 1000}
  - {name: array, command: "true", array: 2, env: {WORD: naïve}, memory: 64Mi}
  - {name: remote, command: echo uploaded, resources: {licence: 1}}
  - {name: spot, command: "true", spotPriceLimit: 1}
  - name: fills-a-store
    command: echo stored > "$DW_PERSISTENT_kept/data"
    directives: ["#DW create_persistent type=xfs capacity=1MB name=kept"]
  - {name: repeat, command: echo never, clientId: once}
---
queue: held
jobSetId: waiting
jobs:
  - {name: queued, command: echo at last}
  - {name: cancelled, command: "true"}
---
jobSetId: running
jobs:
  - {name: outlives-its-server, command: "until [ -e go ]; do sleep 0.05; done; echo late", ports: [http]}
