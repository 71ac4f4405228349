"""The project's own SQL functions, which are made from resources."""
