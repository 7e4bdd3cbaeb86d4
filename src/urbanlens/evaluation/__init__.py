"""Spatial cross-validation, metrics, drift and the release gate, shared by all models."""
