"""Functions that each damage one file."""


def truncate(path):
    """Remove the second half of the file."""
    with path.open("r+b") as stream:
        stream.truncate(path.stat().st_size // 2)


def flip_bits(path):
    """Flip the lowest bit of the middle byte, so that a digit in a JSON file stays a digit."""
    offset = path.stat().st_size // 2
    with path.open("r+b") as stream:
        stream.seek(offset)
        byte = stream.read(1) or b"\0"
        stream.seek(offset)
        stream.write(bytes([byte[0] ^ 1]))


def delete(path):
    """Delete the file."""
    path.unlink()
