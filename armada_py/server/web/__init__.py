"""The HTTP port of every role. Only daemons import this, so `armada run` loads no web library."""
