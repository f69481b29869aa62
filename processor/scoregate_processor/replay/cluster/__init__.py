"""Replay on a Dask cluster. It needs the `cluster` extra."""
