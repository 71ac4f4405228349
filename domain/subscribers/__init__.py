"""Where events go: Kafka topics and webhooks."""
