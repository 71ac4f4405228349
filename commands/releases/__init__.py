"""The road to production."""
