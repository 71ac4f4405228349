"""The HTTP API, one subject a module. Each module's `routes` is found by itself."""
