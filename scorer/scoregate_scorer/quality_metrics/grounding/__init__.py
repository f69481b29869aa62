"""Grounding: cuts an answer into claims, and judges each against its evidence in the context."""
