"""Building energy efficiency from images and census data."""
