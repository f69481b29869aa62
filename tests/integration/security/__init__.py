"""Tests on a Kafka with TLS, SASL and ACLs. As a package, they share one broker."""
