"""Runs each cmocka program, as built plainly and under ASan and UBSan."""
import subprocess

import pytest

from harness import BUILD, ROOT

SOURCES = sorted((ROOT / "tests/unit").rglob("test_*.c"))
NAMES = [str(path.relative_to(ROOT / "tests/unit").with_suffix("")) for path in SOURCES]


@pytest.mark.parametrize("flavour", ["plain", "sanitized"])
@pytest.mark.parametrize("name", NAMES)
def test_unit_program(name, flavour, tmp_path):
    build = BUILD / "sanitized" if flavour == "sanitized" else BUILD
    result = subprocess.run([build / "tests/unit" / name], cwd=tmp_path, timeout=120,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            errors="replace")
    assert result.returncode == 0, result.stdout
    if "[       OK ]" not in result.stdout:
        pytest.skip(result.stdout)
