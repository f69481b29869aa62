"""One adapter for each provider API. No other package names a provider's field."""
