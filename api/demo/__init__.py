"""`flowledger demo`: a small pipeline, and a tour of what happens to it."""
