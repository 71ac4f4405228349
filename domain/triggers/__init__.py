"""Events from outside that tasks wait for and workflows start on."""
