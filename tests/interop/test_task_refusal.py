"""The TypeScript client takes the answer to a call that asks for a task for a task, unless it is an error."""

import pytest

from tests.interop.clients import typescript_client
from tests.support.sdk_client import RequestFailed
from tests.support.side_by_side import through_guard

pytestmark = pytest.mark.interop


def test_the_typescript_client_reads_the_advice_when_its_task_is_refused(everything_server):
    with typescript_client(through_guard(everything_server), "ts1") as client:
        client.tools()
        with pytest.raises(RequestFailed, match=r"(?s)did not send this call.*topic") as refusal:
            client.call_as_task("simulate-research-query")
    assert refusal.value.code == -32602
