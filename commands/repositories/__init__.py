"""Making a project match a folder of files, and finding how the two differ."""
