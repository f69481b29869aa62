"""Functions for `python` assertions. A child process imports this, so it imports nothing."""


def is_long(text, context):
    return len(text) >= 20
