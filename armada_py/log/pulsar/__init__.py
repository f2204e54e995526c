"""The log as a partitioned Apache Pulsar topic."""
