"""What the audit database and the archive share: search terms, and the loop of a sink."""
