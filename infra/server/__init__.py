"""What the parts of one server share: its settings, keys, logs, leases and health."""
