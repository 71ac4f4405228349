"""Finding what an erasure is about, and taking it out of every store."""
