"""The NLI endpoint: a local cross-encoder checks each claim against its best evidence."""

DEFAULT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
