"""Tests that need another program skip without it."""
import shutil

import pytest


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
