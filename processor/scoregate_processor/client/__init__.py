"""`DecisionClient` and its parts: publishes an event and awaits a worker's decision."""
