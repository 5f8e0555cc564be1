import json
import sys
from pathlib import Path

import pytest

from mcp_guard.config.sources import default_path
from tests.config.reading import read, refusal, server

TOML = "# café\nkeep = 'tail'\n[servers.a]\ncommand = 'my server'\nargs = ['é']\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_bom_and_line_ends_make_no_difference(encoding, line_end):
    found = server("", TOML.replace("\n", line_end).encode(encoding))
    assert (found.target.argv, found.settings.keep) == (("my server", "é"), "tail")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(encoding):
    assert refusal("", TOML.encode(encoding)).endswith("the file is not UTF-8; save it as UTF-8")


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("preview_bytes = 8KB", "a size with a unit, in quotes"),
        ("keep = tail", "a size with a unit, in quotes"),
        ("keep = \u201ctail\u201d", "use straight quotes"),
        ("keep =\u00a0'tail'", "no-break space on that line"),
        (r'events = "C:\Users\me"', "in single quotes"),
        ("retain = false", ")"),
        ("[tools", ")"),
    ],
)
def test_broken_toml_is_reported_with_its_line_and_a_fix_for_the_usual_slips(line, ending):
    message = refusal(toml=f"retain = true\n{line}\n")
    assert message.startswith("guard.toml is not valid TOML")
    assert "line 2" in message
    assert message.endswith(ending)


@pytest.mark.parametrize(
    "toml", ["a = " + "[" * 5000, "[servers.a.env" + ".x" * 2000 + "]"], ids=["list", "keys"]
)
def test_absurd_nesting_is_an_ordinary_error(toml):
    assert refusal("--name a -- server", toml).startswith("guard.toml")


@pytest.mark.parametrize("path", ["missing.toml", "."])
def test_a_file_that_cannot_be_read_is_named(path):
    assert refusal(f"--config {path}").startswith(f"cannot read {path}: ")


def test_the_default_file_tunes_a_wrapped_server_unless_another_is_given():
    path = Path(default_path())
    path.parent.mkdir(parents=True)
    path.write_text("[servers.git]\nkeep = 'tail'")
    assert read("--name git -- server").settings.keep == "tail"
    assert read("--name git --url http://localhost/mcp").settings.keep == "tail"
    assert read("--name other -- server").settings.keep == "auto"
    assert read("--name git -- server", toml="").settings.keep == "auto"


@pytest.mark.parametrize(
    ("platform", "folder"),
    [("linux", "~/.config"), ("darwin", "~/Library/Application Support"), ("win32", "roaming")],
)
def test_the_default_file_is_in_the_systems_config_folder(platform, folder, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME")
    monkeypatch.setenv("APPDATA", "roaming")
    monkeypatch.setattr(sys, "platform", platform)
    assert Path(default_path()) == Path(folder).expanduser() / "mcp-guard" / "config.toml"


def test_a_tilde_in_a_path_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("my.toml").write_text("[servers.a]\ncommand = '~/bin/a'\nargs = ['~/remote']\ncwd = '~'")
    command = server("--config=~/my.toml").target
    assert (command.argv, command.cwd) == ((f"{tmp_path}/bin/a", "~/remote"), str(tmp_path))


def test_a_clients_json_is_taken_as_it_is(monkeypatch):
    monkeypatch.setenv("KEY", "k")
    servers = {
        "local": {"command": "a", "args": ["${env:KEY}"], "autoApprove": []},
        "remote": {"type": "sse", "url": "http://localhost/sse", "headers": {"X-Key": "${KEY}"}},
        "off": {"command": "b", "disabled": True},
        "wrapped": {"command": "mcp-guard", "args": ["run", "--client", "cursor", "--", "c", "d"]},
    }
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers, "theme": "dark"}))
    targets = {found.name: found.target for found in read("--config mcp.json").servers}
    assert list(targets) == ["local", "remote", "wrapped"]
    assert (targets["local"].argv, targets["wrapped"].argv) == (("a", "k"), ("c", "d"))
    assert targets["remote"][:3] == ("http://localhost/sse", {"X-Key": "k"}, "sse")


def test_codexs_toml_is_told_from_ours():
    assert server("", "model = 'm'\n[mcp_servers.a]\ncommand = 'a'").target.argv == ("a",)


@pytest.mark.parametrize("text", ["{}", '{"mcpServers": {}}', '{"mcpServers": {'])
def test_a_clients_file_with_nothing_to_run_is_not_blamed_for_being_bad_toml(text):
    Path("mcp.json").write_text(text)
    assert "mcp.json" in refusal("--config mcp.json")
    assert "valid TOML" not in refusal("--config mcp.json")
