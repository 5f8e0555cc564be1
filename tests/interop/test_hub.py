"""The filesystem, git and everything servers and an HTTP one behind one guard, with every real client."""

import subprocess

import pytest

from tests.e2e.test_hub import RETRIEVAL, hub_command
from tests.interop.clients import typescript_client
from tests.support.raw_server import log_text
from tests.support.sdk_process import sdk_server
from tests.support.side_by_side import next_call
from tests.support.wire_client import text_bytes, texts

pytestmark = pytest.mark.interop

CAP = 8000
DOCUMENT = "demo://resource/static/document/features.md"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project").resolve()
    (folder / "big.log").write_text(log_text(300_000))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in ["init", "-q"], ["add", "."], ["commit", "-qm", "Add the log"]:
        subprocess.run([*git, *arguments], check=True)
    return folder


@pytest.fixture(scope="module")
def command(tmp_path_factory, project, filesystem_server, git_server, everything_server):
    with sdk_server("http") as url:
        yield hub_command(
            tmp_path_factory.mktemp("config"),
            f"max_tool_result_bytes = {CAP}",
            files=[*filesystem_server, str(project)],
            git=git_server,
            demo=everything_server,
            twin=everything_server,
            web=url,
        )


@pytest.fixture(scope="module")
def client(connect, command, project):
    with connect(command) as client:
        # A call waits for its server, which on a loaded machine may start too late for the first listing.
        client.call("files__list_allowed_directories")
        client.call("git__git_status", repo_path=str(project))
        for server in "demo", "twin", "web":
            client.call(f"{server}__echo", message="")
        for _ in "demo", "twin":  # each adds the tools that ask the client, and then asks for the roots
            client.wait_for("notifications/message", "Roots updated")
        yield client


def text(result):
    return "".join(texts(result))


def test_the_client_meets_one_server_with_the_tools_of_all(client):
    assert (client.greeting["revision"], client.greeting["serverInfo"]["name"]) == ("2025-11-25", "mcp-guard")
    names = [tool["name"] for tool in client.request("tools/list")["tools"]]
    assert {"files__read_text_file", "git__git_log", "demo__echo", "twin__echo", "web__echo"} <= set(names)
    assert [name for name in names if "read_clipped" in name] == [RETRIEVAL]
    assert len(names) == len(set(names))


def test_tools_of_the_same_name_do_not_collide(client):
    assert text(client.call("demo__echo", message="hi")) == "Echo: hi"
    assert text(client.call("web__echo", message="hi", times=2)) == "hihi"


def test_large_results_of_each_server_are_clipped_and_read_on_with_the_one_tool(client, project):
    client.tools()  # strict clients check results against the schemas that they have seen
    for tool, arguments, line in [
        ("files__read_text_file", {"path": str(project / "big.log")}, "line 0000300"),
        ("git__git_show", {"repo_path": str(project), "revision": "HEAD"}, "+line 0000300"),
        ("demo__echo", {"message": log_text(50_000)}, "line 0000300"),
        ("web__text", {"size": 300_000}, "line 0000300"),
    ]:
        result = client.call(tool, **arguments)
        assert text_bytes(result) <= CAP
        assert line not in text(result)
        retrieval, where = next_call(texts(result)[0])
        assert line in text(client.call(retrieval, id=where["id"], grep="0000300"))


def test_resources_are_read_by_uri_template_and_link(client):
    def read(uri):
        return client.request("resources/read", {"uri": uri})["contents"][0]

    uris = [resource["uri"] for resource in client.request("resources/list")["resources"]]
    assert {"note://readme", DOCUMENT, f"mcp-guard:twin/{DOCUMENT}"} <= set(uris)
    assert read("note://readme")["text"] == "a fixed resource"
    assert read(f"mcp-guard:twin/{DOCUMENT}") == {**read(DOCUMENT), "uri": f"mcp-guard:twin/{DOCUMENT}"}
    assert read("text://20000")["text"] == log_text(20_000)
    for server in "demo", "twin":
        link = client.call(f"{server}__get-resource-links", count=1)["content"][-1]["uri"]
        assert link.startswith("mcp-guard:twin/") == (server == "twin")
        assert read(link)["uri"] == link


def test_a_subscription_brings_updates_from_its_own_server(client):
    client.request("logging/setLevel", {"level": "debug"})
    client.request("resources/subscribe", {"uri": f"mcp-guard:twin/{DOCUMENT}"})
    client.call("twin__toggle-subscriber-updates")
    assert client.wait_for("notifications/resources/updated")["uri"] == f"mcp-guard:twin/{DOCUMENT}"
    client.call("twin__toggle-subscriber-updates")


def test_prompts_and_their_completion_reach_each_server(client):
    assert {"demo__args-prompt", "web__greet"} <= {
        p["name"] for p in client.request("prompts/list")["prompts"]
    }
    prompt = client.request("prompts/get", {"name": "web__greet", "arguments": {"name": "Ada"}})
    assert prompt["messages"][0]["content"]["text"] == "Say hello to Ada."
    for name, argument, values in [
        ("web__greet", {"name": "name", "value": "A"}, ["Ada", "Alan"]),
        ("demo__completable-prompt", {"name": "department", "value": "E"}, ["Engineering"]),
    ]:
        params = {"ref": {"type": "ref/prompt", "name": name}, "argument": argument}
        assert client.request("completion/complete", params)["completion"]["values"] == values


def test_servers_ask_the_client_and_get_its_answers(client):
    assert "a sampled reply" in text(client.call("demo__trigger-sampling-request", prompt="Hello"))
    assert "Ada" in text(client.call("twin__trigger-elicitation-request"))
    assert text(client.call("web__sample", prompt="Hello")) == "a sampled reply"
    assert text(client.call("web__roots")) == "file:///nowhere/project"


def test_changed_roots_are_fetched_again_by_every_server(client):
    client.request("notifications/roots/list_changed")
    assert all(client.wait_for("notifications/message", "Roots updated") for _ in ("demo", "twin"))


def test_progress_arrives_in_order(client):
    client.call_with_progress("demo__trigger-long-running-operation", duration=0.03, steps=3)
    assert [client.wait_for("notifications/progress")["progress"] for _ in range(3)] == [1, 2, 3]


def test_a_cancellation_ends_the_call_on_the_http_server(client, request):
    key = request.node.name
    cancel = client.start_call("web__slow", key=key)
    assert text(client.call("web__slow_state", key=key, until="running")) == "running"
    cancel()
    assert text(client.call("web__slow_state", key=key, until="cancelled")) == "cancelled"


def test_a_task_runs_on_its_server_and_its_result_is_clipped(tmp_path, everything_server):
    # Only version 1 of the TypeScript client has the tasks that this server speaks.
    command = hub_command(
        tmp_path, f"max_tool_result_bytes = {CAP}", a=everything_server, b=everything_server
    )
    with typescript_client(command, "ts1") as client:
        result = client.call_as_task("b__simulate-research-query", topic="tides " * 5000)
        assert client.wait_for("taskCreated")["taskId"].startswith("b__")
        assert "tides" in text(result)
        assert text_bytes(result) <= CAP
