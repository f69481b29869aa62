"""Rescores past events, to compare policies (`replay`) and to fit thresholds (`calibrate`)."""
