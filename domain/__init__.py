"""Events, state and rules, as pure functions: no I/O, clock or randomness."""
