"""The plugin behind `make quick`. It skips a test at the moment it would start a process, so no test needs a marker for that."""

import gc
import sys

import pytest

_STARTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"}
_REASON = "it starts a process"


class Guard:
    def __init__(self):
        self.is_in_a_test = False
        self.has_refused = False

    def audit(self, event, arguments):
        if event in _STARTS and self.is_in_a_test:
            self.has_refused = True
            pytest.skip(_REASON)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self):
        self.is_in_a_test, self.has_refused = True, False
        try:
            return (yield)
        finally:
            self.is_in_a_test = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        """The code under test may have caught the skip, or met it in another thread."""
        report = yield
        if self.has_refused and (report.failed or report.when == "call"):
            report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], _REASON)
        return report


def pytest_configure(config):
    # Collecting the tests and importing LangChain make many objects and little garbage.
    gc.set_threshold(100_000)
    guard = Guard()
    sys.addaudithook(guard.audit)
    config.pluginmanager.register(guard)
