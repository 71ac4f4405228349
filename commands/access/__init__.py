"""Users, tokens, and checking who asks."""
