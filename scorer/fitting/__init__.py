"""Fits the quality metrics' weights to public human labels, and measures how well they agree."""
