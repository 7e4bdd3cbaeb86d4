"""ASGI middleware and error handlers."""
