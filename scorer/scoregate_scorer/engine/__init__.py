"""Compiles a policy and evaluates answers against it."""
