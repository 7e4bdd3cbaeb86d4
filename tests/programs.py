"""Locate external programs. A test that lacks one is skipped, or fails in CI."""

import os
import shutil

import pytest


def find_program(name):
    """Return the path of a program on `PATH`, or else skip or fail the test."""
    path = shutil.which(name)
    if path:
        return path
    message = f"{name} is not installed. `.ci/tools` installs it; see docs/contributing.md"
    if os.getenv("CI"):
        pytest.fail(message)
    pytest.skip(message)
