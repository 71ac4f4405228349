"""A parent runs no process: it makes its children, and ends when they have."""
