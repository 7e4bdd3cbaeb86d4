"""The exception hierarchy of urbanlens."""


class UrbanlensError(Exception):
    """The base class of expected errors, whose messages need no traceback."""


class InputError(UrbanlensError):
    """Invalid usage, configuration or data. The message names the input, value and remedy."""


class UnavailableError(UrbanlensError):
    """A request is valid, but a resource that it requires is currently unavailable."""


class OverloadedError(UrbanlensError):
    """The service rejects a request because it is at capacity."""


class DamagedFileError(InputError):
    """A file in the workspace is missing, truncated or altered. The message names it."""
