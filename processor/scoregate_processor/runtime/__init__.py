"""What every long-running command needs: an event loop, supervised tasks, logs and probes."""
