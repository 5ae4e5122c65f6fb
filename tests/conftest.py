import os

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("docker") and not os.environ.get("RESEARCH_TEST_IMAGE"):
            item.add_marker(pytest.mark.skip("needs a Docker engine and RESEARCH_TEST_IMAGE"))


def pytest_sessionfinish(session):
    """CI sets RESEARCH_TEST_NO_SKIPS, since a skipped test there means a missing service."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("RESEARCH_TEST_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def research_home(tmp_path_factory):
    """Keeps tests away from the user's own state and Prefect server."""
    from research import server

    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESEARCH_HOME", str(home))
        yield home
        server.stop()
