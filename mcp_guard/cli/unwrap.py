"""`mcp-guard unwrap`: take the guard out of a client's config."""

from mcp_guard.cli.wrap import carry_out, make_parser
from mcp_guard.clients.editing.outcome import Decision, make_plan
from mcp_guard.clients.entry import Entry
from mcp_guard.clients.guard_line import read_guard_line
from mcp_guard.clients.unwrapping import unwrapped

_WRITTEN_BY_WRAP = ("--client", "--name", "--entry", "--url", "--transport", "--header", "--header-env")


def main(argv: list[str]) -> int:
    options = make_parser("unwrap", "Take the guard out of a client's config.").read(argv)
    return carry_out("unwrap", options, lambda file: make_plan(file, decide))


def decide(entry: Entry) -> Decision:
    line = read_guard_line(entry.argv or [])
    if line is None:
        return Decision(entry, "not guarded")
    # A store's URL may hold a password.
    settings = [
        flag if flag == "--store" else f"{flag} {value}".strip()
        for flag, value in line.options
        if flag not in _WRITTEN_BY_WRAP and not flag.startswith("--oauth-")
    ]
    said = f"unwrapped, and its settings went too: {' '.join(settings)}" if settings else "unwrapped"
    return Decision(entry, said, unwrapped(entry, line))
