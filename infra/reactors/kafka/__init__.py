"""Kafka clients. The library is imported only once a broker is configured."""
