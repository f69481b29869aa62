"""Calls to graders, judges, webhooks and the NLI endpoint."""
