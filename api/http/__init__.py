"""What all routes share: authentication, commands and queries, errors and OpenAPI."""
