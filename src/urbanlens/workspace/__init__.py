"""Storage of artifacts, releases and run records."""
