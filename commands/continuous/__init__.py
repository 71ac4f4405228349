"""Keeping continuous tasks running, and what operators ask of mirrors."""
