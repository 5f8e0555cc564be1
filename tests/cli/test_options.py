import pytest

from mcp_guard.cli.options import GuardParser
from mcp_guard.config.settings import SETTINGS
from mcp_guard.errors import ConfigError
from tests.config.reading import read, refusal, server

URL = "--url http://localhost/mcp"


def test_everything_after_the_first_double_dash_is_the_servers():
    found = server("--keep tail -- server --keep head --help -- '${HOME}' ''")
    assert found.target.argv == ("server", "--keep", "head", "--help", "--", "${HOME}", "")
    assert found.settings.keep == "tail"


def test_a_commands_own_arguments_may_stand_between_flags():
    parser = GuardParser("call")
    parser.add_argument("tool")
    parser.add_argument("arguments", nargs="?")
    options = parser.read(["echo", "--keep", "tail", "{}", "--", "server"])
    assert (options.tool, options.arguments) == ("echo", "{}")


def test_the_help_lists_a_flag_for_every_setting_that_has_one():
    parser = GuardParser("run")
    words = parser.format_help().replace(",", " ").split()
    assert {key for key in SETTINGS if f"--{key.replace('_', '-')}" not in words} == {"hidden", "auth_token"}


def test_a_list_flag_can_be_repeated():
    assert read("--allowed-hosts a,b --allowed-hosts c -- server").settings.allowed_hosts == ("a", "b", "c")


def test_headers_come_from_flags_and_variables(monkeypatch):
    monkeypatch.setenv("TOKEN", "Bearer t\n")
    line = f"{URL} --header 'X-At: 12:30' --header authorization:old --header-env Authorization=TOKEN"
    assert server(f"{line} --transport SSE").target[:3] == (
        "http://localhost/mcp",
        {"X-At": "12:30", "Authorization": "Bearer t"},
        "sse",
    )


def test_a_header_may_refer_to_a_variable(monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    assert server(URL + " --header 'K: Bearer ${TOKEN}'").target.headers == {"K": "Bearer t"}
    assert refusal(URL + " --header 'K: ${NOT_SET}'").startswith("--header needs the variable NOT_SET")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "no server to guard"),
        ("--", "the server's command is missing"),
        ("npx -y server", "put `--` before the server's command"),
        (f"{URL} -- server", "either --url or `-- COMMAND`"),
        ("--max-result-bytes 1 -- server", "did you mean --max-tool-result-bytes?"),
        ("--preview_bytes=1 -- server", "unknown flag --preview_bytes: did you mean --preview-bytes?"),
        ("--no-retian -- server", "did you mean --no-retain?"),
        ("-y -- server", "unknown flag -y"),
        ("--auth-token t -- server", "set MCP_GUARD_AUTH_TOKEN"),
        ("--keep -- server", "--keep: expected one argument"),
        ("--validate no -- server", "--validate should be 'repair', 'strict' or 'off', not 'no'"),
        ("--name '' -- server", "--name should have at least 1 character"),
        ("--header K:v -- server", "--header needs --url"),
        ("--transport sse -- server", "--transport needs --url"),
        ("--url example.com/mcp", "--url should be an http:// or https:// URL"),
        ("--url http://localhost:99999", "--url should be"),
        ("--url 'http://local host/'", "--url should be"),
        ("--url 'http://localhost/a\nb'", "--url should be"),
        (f"{URL} --transport ws", "--transport should be 'http' (Streamable HTTP) or 'sse'"),
        (f"{URL} --header K=v", "--header should be 'Name: value'"),
        (f"{URL} --header 'K: a\r\nL: b'", "--header has a bad value for K"),
        (f"{URL} --header 'K: é'", "printable ASCII"),
        (f"{URL} --header-env K", "--header-env should be Name=VARIABLE"),
        (f"{URL} --header-env K=NOT_SET", "--header-env K names the variable NOT_SET, which is unset"),
    ],
)
def test_bad_usage_names_its_cause(line, message):
    assert message in refusal(line)


def test_a_flag_that_the_help_only_mentions_is_not_suggested():
    parser = GuardParser("check")
    with pytest.raises(ConfigError, match=r"unknown flag --listen \(see"):
        parser.read(["--listen", "80", "--", "server"])
