"""Asking for an erasure, and recording how far it has got."""
