"""`mcp-guard unwrap`: take the guard out of a client's config."""

from mcp_guard.cli.wrap import edit_files, make_parser
from mcp_guard.clients.wrapping import plan_unwrap


def main(argv: list[str]) -> int:
    options = make_parser("unwrap", "Take the guard out of a client's config.").read(argv)
    return edit_files("unwrap", options, plan_unwrap)
