"""The retrieval tool, through a real `mcp-guard run`."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.retrieval.originals import Reply, pages
from tests.support.processes import wait_until
from tests.support.raw_server import log_text
from tests.support.wire_client import RAW_SERVER, STATELESS_META, guarded, prefix_shown, text_bytes, texts

TOOL = "read_clipped_logs"
ERROR_LINE = "2027-01-02T03:04:05Z ERROR payment 7731 was declined by the bank"
LOG = f"{log_text(2_000_000)}\n{ERROR_LINE}\n{log_text(1_000_000)}\nexit status 3\n"
ROWS = [
    {"id": n, "state": "failed" if n % 100 == 0 else "done", "note": f"about order {n} " * 13}
    for n in range(11_000)
]
DOCUMENT = json.dumps({"rows": ROWS, "total": len(ROWS)})
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, and limits that Linux enforces")


def text(value):
    return {"type": "text", "text": value}


def resource(value):
    return {"type": "resource", "resource": {"uri": "file:///orders.json", "text": value}}


def guard(*flags, **options):
    return guarded("--name", "logs", *flags, **options)


@pytest.fixture
def client():
    with guard("--preview-bytes", "1024", "--keep", "head") as client:
        client.initialize()
        yield client


@pytest.fixture
def clip(client, tmp_path):
    """Have the upstream give this result, and return what the client gets."""

    def clip(*content, **fields):
        path = tmp_path / "result.json"
        path.write_text(json.dumps({"content": content, **fields}))
        return client.call("reply", path=str(path))["result"]

    return clip


def id_of(result):
    return result["_meta"]["mcp-guard/clipped"]["id"]


def reader(client, result):
    return lambda **arguments: Reply(client.call(TOOL, id=id_of(result), **arguments)["result"])


def follow(client, notice):
    """Make the call that a notice names, as it is written."""
    arguments, _ = json.JSONDecoder().raw_decode(notice, notice.index("{", notice.index(TOOL)))
    return Reply(client.call(TOOL, **arguments)["result"])


def store_files(client, folder):
    links = []
    for link in Path(f"/proc/{client.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.append(os.readlink(link))
    return [link for link in links if link.startswith(f"{folder}/")]


def busy_jq_worker(client):
    def find():
        for child in psutil.Process(client.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if "jq_worker" in " ".join(child.cmdline()) and child.cpu_times().user > 0.15:
                    return child
        return None

    return wait_until(find)


@pytest.mark.parametrize(
    ("content", "arguments", "answer"),
    [
        pytest.param([text(LOG)], {"grep": "ERROR"}, ERROR_LINE, id="a line deep in a log"),
        pytest.param([text(LOG)], {"line": -1}, "exit status 3\n", id="the last line"),
        pytest.param(
            [text(DOCUMENT)],
            {"jq": ".rows[]|select(.id==9123)"},
            json.dumps(ROWS[9123], separators=(",", ":")),
            id="one record",
        ),
        pytest.param(
            [text(DOCUMENT)],
            {"jq": ".rows|group_by(.state)|map({(.[0].state):length})|add"},
            '{"done":10890,"failed":110}',
            id="a count by a field",
        ),
        pytest.param(
            [text("downloaded the file"), IMAGE, resource(DOCUMENT)],
            {"jq": ".rows[9900].state"},
            '"failed"',
            id="a value in the third block",
        ),
    ],
)
def test_an_answer_anywhere_costs_one_more_call_and_few_bytes(client, clip, content, arguments, answer):
    result = clip(*content)
    assert id_of(result) in texts(result)[0]
    reply = reader(client, result)(**arguments)
    assert reply.data.endswith(answer)
    assert text_bytes(result) + reply.size < 1500
    seen = json.loads(texts(client.call("seen")["result"])[0])
    assert [entry for entry in seen if entry.startswith("tools/call")] == [
        "tools/call reply",
        "tools/call seen",
    ]


@pytest.mark.parametrize("first", [[], [text("a status line"), IMAGE]], ids=["alone", "third block"])
def test_the_next_call_continues_plain_text(client, clip, first):
    notice, *_, preview = texts(clip(*first, text("é" + LOG)))
    preview = preview.partition("[mcp-guard:")[0]
    assert preview
    assert ("é" + LOG).startswith(preview + follow(client, notice).data)


@pytest.mark.parametrize("view", ["text", "structured"])
def test_the_next_call_continues_a_list_in_either_view(client, clip, view):
    document = {"rows": [{"id": n} for n in range(30_000)]}
    if view == "text":
        notice, preview = texts(clip(text(json.dumps(document))))
        shown = json.loads(preview)
    else:
        shown = clip(text('{"ok":true}'), structuredContent=document)["structuredContent"]
        notice = shown["_mcp_guard"]
    assert shown["rows"] == document["rows"][: len(shown["rows"])]
    assert follow(client, notice).data.startswith(f'[{{"id":{len(shown["rows"])}}},')


NUMBERS = list(range(40_000))


@pytest.mark.parametrize(
    ("value", "rest"),
    [
        (NUMBERS, lambda shown: NUMBERS[len(shown) :]),
        ("é😀" * 40_000, lambda shown: ("é😀" * 40_000)[shown.index("[mcp-guard:") :]),
        (
            {f"k{n}": n for n in NUMBERS},
            lambda shown: [{"key": f"k{n}", "value": n} for n in NUMBERS if f"k{n}" not in shown],
        ),
    ],
    ids=["list", "string", "object"],
)
def test_the_next_call_continues_each_kind_of_json_value(client, clip, value, rest):
    notice, preview = texts(clip(text(json.dumps({"odd key": value}))))
    expected = json.dumps(rest(json.loads(preview)["odd key"]), separators=(",", ":"), ensure_ascii=False)
    assert follow(client, notice).data[:1000] == expected[:1000]


def test_one_next_call_is_right_for_a_text_that_comes_in_both_views(client, clip):
    result = clip(text(LOG), structuredContent={"content": LOG})
    notice, preview = texts(result)[0], prefix_shown(result)
    structured = result["structuredContent"]
    assert LOG.startswith(preview + follow(client, notice).data)
    shown = structured["content"].partition("[mcp-guard:")[0]
    assert LOG.startswith(shown + follow(client, structured["_mcp_guard"]).data)


def test_the_pages_join_to_the_original_and_obey_the_cap(client, clip):
    replies = list(pages(reader(client, clip(text("😀" + LOG))), limit=10**7))
    assert "".join(reply.data for reply in replies) == "😀" + LOG
    assert max(reply.size for reply in replies) <= 131_072


def test_each_refusal_is_short_and_the_guard_goes_on(client, clip):
    ask = reader(client, clip(text(LOG)))
    for arguments in ({"grep": "("}, {"jq": "]"}, {"jq": ".a"}, {"offset": 10**9}, {"offset": 1, "line": 1}):
        assert len(ask(**arguments).error) < 300
    assert ask(line=-1).data == "exit status 3\n"


def test_the_tool_is_on_the_first_page_only():
    with guard(server=[*RAW_SERVER, "--list", "page"]) as client:
        client.initialize()
        listings = [client.request("tools/list", params)["result"] for params in ({}, {"cursor": ""})]
    assert [[tool["name"] for tool in page["tools"]].count(TOOL) for page in listings] == [1, 0]


def test_the_tool_works_in_the_stateless_era():
    with guard() as client:

        def request(method, **params):
            return client.request(method, {**params, "_meta": STATELESS_META})["result"]

        assert TOOL in [tool["name"] for tool in request("tools/list")["tools"]]
        result = request("tools/call", name="text", arguments={"size": 200_000})
        reply = Reply(request("tools/call", name=TOOL, arguments={"id": id_of(result), "offset": -50}))
    assert reply.data == log_text(200_000)[-50:]
    assert reply.result["resultType"] == "complete"


def test_an_original_outlives_the_upstream(client, clip):
    ask = reader(client, clip(text(LOG)))
    client.call("die")
    assert ask(line=-1).data == "exit status 3\n"


def test_an_expired_id_repeats_the_warning():
    with guard("--store-ttl-seconds", "0.2") as client:
        client.initialize()
        ask = reader(client, client.call("text", size=200_000)["result"])
        wait_until(lambda: ask(limit=1).result.get("isError"))
        assert "Do not repeat a state-changing action" in ask().error


@on_linux
def test_a_slow_jq_program_does_not_delay_other_calls(client, clip):
    slow = client.send_call(TOOL, id=id_of(clip(text(DOCUMENT))), jq="until(false; .)")
    busy_jq_worker(client)
    assert texts(client.call("text", size=4)["result"]) == ["line"]
    assert client.unclaimed == []
    assert "stopped after 5 s" in Reply(client.answer(slow)["result"]).error


def test_a_search_of_100_mb_does_not_delay_other_calls(client):
    result = client.call("text", size=100_000_000)["result"]
    search = client.send_call(TOOL, id=id_of(result), grep=r"\b(2400000|absent)\b")
    assert texts(client.call("text", size=4)["result"]) == ["line"]
    assert client.unclaimed == []
    assert Reply(client.answer(search)["result"]).data.startswith("2400001:")


@on_linux
def test_sigkill_leaves_no_temporary_file_and_no_worker(tmp_path):
    with guard("--store", "temporary", env={**os.environ, "TMPDIR": str(tmp_path)}) as client:
        client.initialize()
        result = client.call("reply", result={"content": [text(json.dumps(ROWS[:1000]))]})["result"]
        client.send_call(TOOL, id=id_of(result), jq="until(false; .)")
        worker = busy_jq_worker(client)
        worker.suspend()  # so that its own limit on CPU time cannot be what ends it
        assert len(store_files(client, tmp_path)) == 1
        client.process.kill()

        def ended():
            with suppress(psutil.NoSuchProcess):
                return worker.status() == psutil.STATUS_ZOMBIE
            return True

        try:
            wait_until(ended)
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    assert list(tmp_path.iterdir()) == []


@on_linux
def test_when_writes_fail_results_are_clipped_with_one_warning_and_no_offer():
    with guard() as client:
        client.initialize()
        ask = reader(client, client.call("text", size=200_000)["result"])
        # As on a full disk, a write is cut short and the next one fails.
        psutil.Process(client.process.pid).rlimit(psutil.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        for _ in range(3):
            result = client.call("text", size=3_000_000)["result"]
            assert 0 < text_bytes(result) <= 131_072
            assert TOOL not in json.dumps(result)
        assert client.stderr.count("cannot be retrieved") == 1
        assert ask(offset=-50).data == log_text(200_000)[-50:]
        later = reader(client, client.call("text", size=300_000)["result"])
        assert later(offset=-50).data == log_text(300_000)[-50:]


@on_linux
def test_no_retain_writes_nothing_and_lists_no_tool(tmp_path):
    with guard(
        "--no-retain", env={**os.environ, "TMPDIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    ) as client:
        client.initialize()
        listing = client.request("tools/list")["result"]
        result = client.call("text", size=3_000_000)["result"]
        assert text_bytes(result) <= 131_072
        assert "read_clipped" not in json.dumps([listing, result])
        assert store_files(client, tmp_path) == list(tmp_path.iterdir()) == []
