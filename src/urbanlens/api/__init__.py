"""The Python API: a function for each command.

A function's dependencies are imported when it is first accessed. `config` is always the path of a
config file or of its directory. Every function raises `InputError` for invalid arguments,
configuration or data.
"""

import lazy_loader

# The public names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
