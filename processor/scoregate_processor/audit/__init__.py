"""Stores decisions in SQLite or PostgreSQL, and queries them."""
