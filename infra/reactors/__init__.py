"""What the server tells the outside after a commit, and hears from Kafka."""
