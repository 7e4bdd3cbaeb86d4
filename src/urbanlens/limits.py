"""Input limits that ingest and the service share. This module imports nothing, so it loads fast."""

MAX_ID_LENGTH = 1000  # characters of a building's id or a zone's code
MAX_PERIMETER_M = 20_000  # of a footprint, with its holes
MAX_PHOTO_SIDE = 65_535  # pixels, as in JPEG; Pillow allocates a pointer for each row
