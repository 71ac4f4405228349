"""Tasks that run for ever: their supervision, restarts, progress and alerts."""
