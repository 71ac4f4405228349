"""What submitting a draft would make of it, and all that can be wrong with that."""
