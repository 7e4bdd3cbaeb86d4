"""The exceptions of the API, re-exported because lazy_loader only resolves relative imports."""

from urbanlens.errors import InputError, UrbanlensError

__all__ = ["InputError", "UrbanlensError"]
