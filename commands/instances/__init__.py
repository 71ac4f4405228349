"""Making, releasing, running and operating instances."""
