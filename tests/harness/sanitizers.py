"""A pytest plugin that fails a test on a sanitizer's report from any process that it started."""
import os
import tempfile
from pathlib import Path

import pytest

OPTIONS = {
    "ASAN": "detect_stack_use_after_return=1",
    "UBSAN": "print_stacktrace=1",
    # In a forked child, TSan takes the parent's unjoined threads for the child's own leaks.
    "TSAN": "second_deadlock_stack=1:atexit_sleep_ms=0:report_thread_leaks=0",
}


@pytest.fixture(scope="session", autouse=True)
def sanitizer_logs():
    """Reports go to files, as a test may ignore a process's status and never see its output."""
    with tempfile.TemporaryDirectory(prefix="ptop-reports-") as folder, \
            pytest.MonkeyPatch.context() as patch:
        os.chmod(folder, 0o1777)
        for name, more in OPTIONS.items():
            patch.setenv(f"{name}_OPTIONS", f"log_path={folder}/report:{more}")
        yield Path(folder)


@pytest.fixture(autouse=True)
def no_sanitizer_report(sanitizer_logs):
    yield
    reports = []
    for path in sanitizer_logs.iterdir():
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    if any(reports):
        pytest.fail("\n".join(reports), pytrace=False)
