"""The third-party servers and clients that scripts/install-interop.sh installs."""

from functools import partial

import pytest

from tests.interop import clients
from tests.interop.previews import with_preset
from tests.interop.programs import program
from tests.support.wire_client import texts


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


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def files_client(filesystem_server, folder):
    with with_preset(*filesystem_server, str(folder)) as client:
        yield client


@pytest.fixture(params=["content", "structuredContent"])
def in_view(request):
    """Gives the notice and the preview that a model with one view sees of a file server's result."""
    if request.param == "content":
        return texts
    return lambda result: (result["structuredContent"]["_mcp_guard"], result["structuredContent"]["content"])
