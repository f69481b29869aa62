"""Thin layers over `enforcement`, for the gateways that users already run."""
