"""Synthetic data for the demo, in the file formats of the real sources."""
