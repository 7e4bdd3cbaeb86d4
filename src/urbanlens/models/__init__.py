"""The built-in models. Each is a plug-in of the entry point group `urbanlens.models`."""
