"""What the server answers a verb with."""

from flowledger.answers import Document

__all__ = ["Document"]
