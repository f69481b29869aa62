"""Delta tables of decisions, receipts, policies and events. It needs the `archive` extra."""
