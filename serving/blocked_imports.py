"""Keep an optional dependency of a library out of a process that never uses it."""

import sys
from importlib.abc import MetaPathFinder


class _BlockingFinder(MetaPathFinder):
    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def find_spec(self, fullname: str, *_: object, **__: object) -> None:
        if fullname == self._module_name:
            raise ModuleNotFoundError(f"{fullname} is blocked in this process.", name=fullname)


def block_import(module_name: str) -> None:
    """Make a module unimportable in this process.

    A None in `sys.modules` has the same effect, but SciPy treats any entry there as a module.

    Args:
        module_name: The name of a top-level module.
    """
    sys.meta_path.insert(0, _BlockingFinder(module_name))
