"""Feature sets: urban morphology, imagery and tables."""
