# armada run examples/hello.yaml
jobs:
  - name: hello
    command: [echo, "Hello from armada-py"]

  - name: machine
    command: [uname, -sm]

  # A string is run by sh -c.
  - name: greeting
    command: echo "$GREETING, this is job $ARMADA_JOB_ID"
    env:
      GREETING: Good day
