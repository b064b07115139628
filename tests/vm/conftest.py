"""A guest of each architecture. Boot it once, in a fixture whose scope is the module."""
import pytest

from vm.guest import ARM, X86, Guest


@pytest.fixture(scope="module")
def arm_guest(tmp_path_factory):
    return Guest(ARM, tmp_path_factory.mktemp("arm"))


@pytest.fixture(scope="module")
def x86_guest(tmp_path_factory):
    return Guest(X86, tmp_path_factory.mktemp("x86"))
