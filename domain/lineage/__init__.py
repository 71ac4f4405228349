"""Which tables tasks read and write, and what follows from that."""
