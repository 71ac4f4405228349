"""What a data source says of itself."""
