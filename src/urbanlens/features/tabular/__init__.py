"""Features that are joined from tables."""
