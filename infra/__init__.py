"""Everything that touches the outside: PostgreSQL, processes, clocks and keys."""
