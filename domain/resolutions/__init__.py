"""What the loose names in a version, of packages or an image, turned out to mean."""
