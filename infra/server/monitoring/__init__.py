"""What operators watch: metrics, readiness and the server's own log."""
