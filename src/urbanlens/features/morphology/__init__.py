"""Urban-form features of building footprints and streets in projected coordinates (metres)."""
