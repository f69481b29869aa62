"""The policy file: its model, its reader, lint and offline tests."""
