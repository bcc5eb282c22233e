"""Apache Mesos."""
