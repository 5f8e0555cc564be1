"""`mcp-guard call`: one guarded call, shown as the model would get it."""

import os
import sys
from codecs import BOM_UTF8
from dataclasses import replace

from mcp_guard.cli.options import add_options, read_options
from mcp_guard.cli.parser import Parser
from mcp_guard.cli.terminal import complain, counted, one_line, printable, show
from mcp_guard.cli.visit import Visit, run_visits
from mcp_guard.clipping.results import CLIPPED_KEY
from mcp_guard.config.model import Config
from mcp_guard.errors import ConfigError, suggestion
from mcp_guard.guard.record import CallRecord
from mcp_guard.hub import names
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members

_USAGE = "mcp-guard call TOOL [JSON] [SETTINGS] (-- COMMAND [ARG...] | --url URL | --config FILE)"


def main(argv: list[str]) -> int:
    parser = Parser(
        "call", usage=_USAGE, description="Make one guarded call, and show what the model would get."
    )
    parser.add_argument("tool", metavar="TOOL", help="the tool's name; with several servers, SERVER__TOOL")
    parser.add_argument(
        "arguments",
        metavar="JSON",
        nargs="?",
        default="{}",
        help="its arguments, or - to read them from stdin",
    )
    parser.add_argument(
        "--structured", action="store_true", help="show structuredContent in place of content"
    )
    add_options(parser)
    options, config = read_options(parser, argv)
    if not options.tool.isprintable():
        raise ConfigError(f"{options.tool!r} is not a tool's name")
    arguments = _read_arguments(options.arguments)

    config, tool = _narrowed(config, options.tool)
    visit = Visit(config, lambda session: session.call_tool(tool, arguments))
    if not run_visits(visit.run):
        return 1
    for note in visit.notes:
        complain(note)
    result = visit.result
    if result is None:
        complain(visit.failure)
        return 1
    is_error = codec.get(result, "isError") is True
    lines = [printable(text.removesuffix("\n")) for text in _view(result, structured=options.structured)]
    if visit.records:
        lines += ["", _sizes(visit.records[-1], is_error=is_error)]
    if _is_retained(result):
        lines.append(_about_retrieval(config))
    show(lines)
    return int(is_error)


def _narrowed(config: Config, tool: str) -> tuple[Config, str]:
    """Only the server that has the tool, and its own name for it, so that no other is started or awaited."""
    if len(config.servers) == 1 or tool == config.retrieval_tool:
        return config, tool
    prefixes = names.prefixes([server.name for server in config.servers])
    servers = {prefixes[server.name]: server for server in config.servers}
    prefix, own_name = names.split(tool)
    if prefix not in servers:
        form = names.join("SERVER", "TOOL")
        raise ConfigError(
            f"with several servers, a tool is {form}. For SERVER, {suggestion(prefix, servers)}"
        )
    if names.is_altered(tool):  # only the hub can tell what it stands for
        return config, tool
    return replace(config, servers=(servers[prefix],)), own_name


def _read_arguments(text: str) -> codec.Raw:
    """Kept as text, so that every number reaches the guard as it was typed."""
    document = sys.stdin.buffer.read().removeprefix(BOM_UTF8) if text == "-" else os.fsencode(text)
    example = """such as '{"path": "notes.txt"}'"""
    try:
        arguments = codec.minify(document.decode().encode())
    except codec.UNREADABLE as error:
        raise ConfigError(f"the arguments must be a JSON object, {example} ({error})") from None
    if codec.kind(arguments) != codec.OBJECT:
        raise ConfigError(f"the arguments must be a JSON object, {example}")
    return codec.Raw(arguments)


def _view(result: Members, *, structured: bool) -> list[str]:
    content = codec.get(result, "content") or []
    shown = [_block(block) for block in (content if isinstance(content, list) else [content])]
    if "structuredContent" not in result:
        return shown
    value = codec.compact(result["structuredContent"])
    if structured or not shown:
        return [value.decode()]
    return [*shown, f"[structuredContent: {counted(len(value), 'byte')}, shown by --structured]"]


def _block(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "resource", "resource": {"text": str(text), **resource}}:
            return f"{_label('resource', resource.get('uri'))}\n{text}"
        case {"type": "resource", "resource": {"blob": str(data), **resource}}:
            return _label("resource", resource.get("uri"), resource.get("mimeType"), _decoded_size(data))
        case {"type": "image" | "audio" as kind, "data": str(data), **media}:
            return _label(kind, media.get("mimeType"), _decoded_size(data))
        case {"type": "resource_link", **link}:
            return _label("link", link.get("uri"), link.get("name"))
        case {"type": str(kind)}:
            return _label("block", kind)
    return "[a malformed block]"


def _label(kind: object, *details: object) -> str:
    # A URI can hold a whole file.
    return one_line(f"[{kind}: {', '.join(f'{detail!s:.200}' for detail in details if detail)}]")


def _decoded_size(base64: str) -> str:
    return counted(len(base64.rstrip("=")) * 3 // 4, "byte")


def _sizes(record: CallRecord, *, is_error: bool) -> str:
    if record.outcome == "refused":
        return "Refused by the guard: the server never saw the call."
    if record.outcome == "failed":
        return "Failed: the server gave no usable answer."
    facts = {
        "clipped": record.clipped,
        "not clipped": not record.clipped,
        "arguments repaired": record.repaired,
        "arguments shrunk": record.shrunk,
        "the tool reported an error": is_error,
    }
    notes = ", ".join(fact for fact, holds in facts.items() if holds)
    before = counted(record.result_bytes, "byte")
    return f"{before} from the server, {record.sent_bytes:,} to the model ({notes})."


def _is_retained(result: Members) -> bool:
    clipped = codec.get_members(codec.get_members(result, "_meta"), CLIPPED_KEY)
    return codec.get(clipped, "id") is not None


def _about_retrieval(config: Config) -> str:
    if config.settings.store:
        return "The original is in the shared store, so `mcp-guard call` can make the notice's call too."
    return "The notice's call works under `mcp-guard run`, not here: the original ended with this command."
