"""The stream processor: reads events, scores them, and publishes decisions."""
