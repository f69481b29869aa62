"""The gateway with a worker. As a package, these tests can share their services."""
