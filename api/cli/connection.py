"""What the server answers a verb with."""

from flowledger.values import Document

__all__ = ["Document"]
