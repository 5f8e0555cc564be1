"""On /mcp and /sse, the TypeScript clients see what they see of the server itself on stdio."""

import pytest

from tests.e2e.test_sdk_client import Scenarios
from tests.interop.test_typescript_clients import Version1, Version2Handshake, Version2Stateless
from tests.support.listening import listening
from tests.support.sdk_process import SDK_SERVER
from tests.support.side_by_side import paired

pytestmark = pytest.mark.interop


class OverHttp(Scenarios):
    @pytest.fixture(scope="class")
    @classmethod
    def pair(cls):
        with (
            listening("--", *SDK_SERVER) as guard,
            paired(cls.connect, SDK_SERVER, guard.url + cls.path) as pair,
        ):
            yield pair


class TestVersion1OnMcp(Version1, OverHttp):
    path = "/mcp"


class TestVersion1OnSse(Version1, OverHttp):
    path = "/sse"


class TestVersion2HandshakeOnMcp(Version2Handshake, OverHttp):
    path = "/mcp"


class TestVersion2HandshakeOnSse(Version2Handshake, OverHttp):
    path = "/sse"


class TestVersion2StatelessOnMcp(Version2Stateless, OverHttp):
    path = "/mcp"
