"""The TypeScript clients go through the scenarios that the Python client does."""

from functools import partial

import pytest

from tests.e2e import test_sdk_client, test_sdk_client_schemas
from tests.interop.clients import typescript_client

pytestmark = pytest.mark.interop


class Version1:
    connect = staticmethod(partial(typescript_client, flavour="ts1"))
    revision = "2025-11-25"


class Version2Handshake:
    connect = staticmethod(partial(typescript_client, flavour="ts2-legacy"))
    revision = "2025-11-25"


class Version2Stateless:
    connect = staticmethod(partial(typescript_client, flavour="ts2-auto"))
    revision = "2026-07-28"


class TestVersion1(Version1, test_sdk_client.Scenarios):
    pass


class TestVersion2Handshake(Version2Handshake, test_sdk_client.Scenarios):
    pass


class TestVersion2Stateless(Version2Stateless, test_sdk_client.Scenarios):
    pass


class TestVersion1Schemas(Version1, test_sdk_client_schemas.Scenarios):
    pass


class TestVersion2HandshakeSchemas(Version2Handshake, test_sdk_client_schemas.Scenarios):
    pass


class TestVersion2StatelessSchemas(Version2Stateless, test_sdk_client_schemas.StatelessScenarios):
    pass
