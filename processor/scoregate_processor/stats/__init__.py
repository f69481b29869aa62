"""Statistics of decisions by segment, and their change between two periods. No I/O."""
