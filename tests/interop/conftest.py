"""The third-party servers and clients that scripts/install-interop.sh installs."""

from functools import partial

import pytest

from tests.interop import clients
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


@pytest.fixture(scope="module", params=clients.EVERY_CLIENT)
def connect(request):
    """Each real client in turn, as a function of a command or a URL."""
    return partial(clients.connect, request.param)
