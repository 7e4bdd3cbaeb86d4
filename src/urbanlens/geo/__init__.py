"""Coordinate reference systems and polygon repair."""
