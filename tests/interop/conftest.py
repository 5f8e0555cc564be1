"""The commands of the third-party servers that scripts/install-interop.sh installs."""

import pytest

from tests.interop.programs import program


@pytest.fixture(scope="session")
def filesystem_server():
    """Add the folders that it may use."""
    return [program("mcp-server-filesystem")]


@pytest.fixture(scope="session")
def everything_server():
    return [program("mcp-server-everything"), "stdio"]


@pytest.fixture(scope="session")
def git_server():
    return [program("mcp-server-git")]
