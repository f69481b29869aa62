"""The assertion types of the policy language."""
