"""Loads a policy file and reports its errors and warnings."""
