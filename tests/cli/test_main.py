import pytest

from tests.cli.command import in_process, mcp_guard


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("warp", "unknown command 'warp': did you mean wrap?"),
        ("serve", "use one of run, call, check"),
        ("wrap --dryrun", "did you mean --dry-run?"),
        ("unwrap --clinet=zed", "did you mean --client?"),
        ("stats a --jsno", "did you mean --json?"),
        ("wrap my file.json", "an argument is left over: quote"),
    ],
)
def test_a_slip_in_any_command_gets_what_was_meant(line, advice):
    done = in_process(*line.split())
    assert done.returncode == 2 and advice in done.stderr


def test_help_is_a_command_too():
    assert mcp_guard("help").stdout == mcp_guard("--help").stdout != ""
