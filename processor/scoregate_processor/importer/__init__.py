"""Converts the lines of request logs to events."""
