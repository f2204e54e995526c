"""The API, over gRPC or within the process, and the wiring that runs every role together."""
