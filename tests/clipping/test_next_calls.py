"""What a notice says to do is done, through the retrieval tool, and gives what it should."""

import json

import pytest

from mcp_guard.clipping.call import Call
from mcp_guard.clipping.notice import Retrieval
from mcp_guard.clipping.outputs import Measured
from mcp_guard.retrieval.stores import new_id, open_store
from mcp_guard.wire.parse import parse
from tests.clipping.clipping import next_call, preset, text, tool
from tests.retrieval.originals import Originals
from tests.support.raw_server import log_text
from tests.support.wire_client import texts

LOG = log_text(200_000) + "\nERROR the disk is full\n" + log_text(100_000)
SOURCE = "".join(f'def function_{n}(value):\n    return value + "{n}"\n\n\n' for n in range(760))
TABLE = "n,state\n" + "".join(f"{n},{'open' if n % 3 else 'done'}\n" for n in range(4000))


@pytest.fixture
def clip():
    """Gives what the client gets, and a function that calls the retrieval tool."""
    with open_store("temporary", 1 << 28, 60) as store:

        def clip(client="claude-code", **answer):
            message, kept_id = parse(json.dumps({"jsonrpc": "2.0", "id": 1, **answer}).encode()), new_id()
            measured = Measured(message, "tools/call", Call(tool(), preset(client)))
            assert store.put(kept_id, *measured.originals())
            sent = json.loads(measured.clip([Retrieval("read_clipped_x", kept_id)]).message.raw)
            return sent[next(iter(answer))], lambda **arguments: Originals(store).ask(id=kept_id, **arguments)

        yield clip


def twice(whole):
    return {"content": [text(whole)], "structuredContent": {"content": whole}}


@pytest.mark.parametrize(("client", "size"), [("claude-code", 39_000), ("cline", 6500), ("cline", 7400)])
def test_where_only_its_escapes_take_a_text_over_the_cap_both_notices_lead_on_in_the_text(clip, client, size):
    whole = SOURCE[: SOURCE.rindex("def", 0, size)]
    result, ask = clip(client, result=twice(whole))
    structure = result["structuredContent"]
    shown = structure["content"].partition("[mcp-guard: ")[0]
    for notice in (texts(result)[0], structure["_mcp_guard"]):
        assert shown + ask(**next_call(notice)).data == whole


def test_a_table_is_one_for_jq_whichever_view_was_cut_and_the_map_names_its_part(clip):
    assert len(TABLE) < 40_000
    assert clip(result=twice(TABLE))[1](jq="length").data == "4000"
    result, ask = clip(result={"content": [text(json.dumps({"result": TABLE}))]})
    assert 'With "part":".result": CSV: 4000 rows' in texts(result)[0]
    assert ask(part=".result", jq="length").data == "4000"


def test_a_log_shows_its_failure_in_an_errors_data_and_as_one_json_string(clip):
    error, ask = clip(error={"code": 1, "message": "Command failed", "data": {"stderr": LOG}})
    assert "ERROR the disk is full" in error["data"]["stderr"]
    assert ask(**next_call(error["message"])).data in LOG
    result, ask = clip(result={"content": [text(json.dumps(LOG))]})
    notice, shown = texts(result)
    assert "\nERROR the disk is full\n" in json.loads(shown)
    assert ask(**next_call(notice)).data in LOG


def test_a_resource_that_was_left_out_is_found_by_its_uri_and_a_map_names_its_block(clip):
    bodies = [SOURCE[:3000] if n < 30 else f"text {n}" for n in range(3000)]
    files = [
        {"type": "resource", "resource": {"uri": f"file:///{n}", "text": body}}
        for n, body in enumerate(bodies)
    ]
    result, ask = clip(result={"content": [text("Found these."), *files]})
    assert '("part":"uris" lists them). Block 4: Definitions' in texts(result)[0]
    assert ask(part="uris", grep='/1500"').data.endswith(':1502 "file:///1500"')
    assert ask(part=1502).data == "text 1500"
    assert ask(offset=0, limit=12).data == "Found these."
