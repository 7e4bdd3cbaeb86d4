"""Readers and writers for file formats and URLs."""
