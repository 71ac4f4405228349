"""One module for each group of pages. A page gathers answers of the API for its template."""
