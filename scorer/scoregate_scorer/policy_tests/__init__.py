"""The runner behind `policy test`, and the starter policy."""
