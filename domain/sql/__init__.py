"""SQL as text: where its strings, comments, statements and parameters lie. Workers use it too."""
