# armada submit examples/spot.yaml
jobSetId: spot
jobs:
  - name: thrifty
    # It works until it is given notice, and then saves what it has and makes way.
    command: until [ -e "$ARMADA_SPOT_NOTICE" ]; do sleep 0.1; done; echo saved; exit 1
    spotPriceLimit: 0.05
    spotProtection: 0
