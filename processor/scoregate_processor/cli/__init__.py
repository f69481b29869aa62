"""The `scoregate` command."""

from scoregate_processor.cli.root import main

__all__ = ["main"]
