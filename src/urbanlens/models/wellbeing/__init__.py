"""Neighbourhood wellbeing deciles from street photos."""
