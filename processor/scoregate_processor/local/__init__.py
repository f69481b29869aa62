"""A local Apache Kafka, and the Scoregate services that `dev` and `demo` run on it."""
