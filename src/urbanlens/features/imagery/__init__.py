"""Extract images of buildings and places from rasters and photos, and compute their embeddings.

An image is a uint8 RGB array of shape (3, height, width), at the resolution of its source. It is
resized only for an encoder.
"""
