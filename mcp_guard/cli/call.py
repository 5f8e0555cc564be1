"""`mcp-guard call`: one guarded call, shown as the model would get it."""

import os
import sys
from codecs import BOM_UTF8
from collections.abc import Collection
from dataclasses import replace

from mcp_guard.cli.options import GuardParser
from mcp_guard.cli.probe import UPSTREAMS, GuardConfig, Probe, read_guards, run_probes
from mcp_guard.cli.terminal import complain, counted, one_line, printable, show
from mcp_guard.clipping.results import CLIPPED_KEY
from mcp_guard.config.settings import Config
from mcp_guard.errors import ConfigError, suggestion
from mcp_guard.guard.actions import CallRecord
from mcp_guard.hub import names
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members


def main(argv: list[str]) -> int:
    parser = GuardParser(
        "call",
        usage=f"TOOL [JSON] [SETTINGS] {UPSTREAMS}",
        description="Make one guarded call, and show what the model would get.\n"
        "With --client alone, call through a guarded entry of that client's config.",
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
    options, guards = read_guards(parser, argv)
    if not options.tool.isprintable():
        raise ConfigError(f"{options.tool!r} is not a tool's name")
    arguments = _read_arguments(options.arguments)

    config, tool = _entry_for(options.tool, guards)
    config, prefix = _server_for(tool, config)
    probe = Probe(config, lambda session: session.call_tool(tool, arguments), prefix)
    if not run_probes(probe.run):
        return 1
    for note in probe.notes:
        complain(note)
    result = probe.result
    if result is None:
        complain(probe.failure)
        return 1
    is_error = codec.get(result, "isError") is True
    lines = [printable(text.removesuffix("\n")) for text in _view(result, structured=options.structured)]
    if len(lines) > 1 and CLIPPED_KEY in codec.get_members(result, "_meta"):
        lines.insert(1, "")  # between the notice and the preview
    if probe.records:
        lines += ["", _sizes(probe.records[-1], is_error=is_error)]
    show([*lines, *_about_retrieval(result, config)])
    return int(is_error)


def _entry_for(tool: str, guards: list[GuardConfig]) -> tuple[Config, str]:
    """The guard that has the tool, and its name there."""
    for guard in sorted(guards, key=lambda guard: -len(guard.key)):
        config, own = guard.config, tool.removeprefix(names.join(guard.key, "") if guard.key else "")
        if config and (own != tool or tool == config.retrieval_tool):
            return config, own
        if own != tool:
            raise ConfigError(f"{guard.path}: {guard.key} cannot be called from here: {guard.problem}")
    configs = {guard.key: guard.config for guard in guards if guard.config}
    if len(configs) > 1:
        raise _no_such_server(tool, configs)
    if not configs:
        problems = "; ".join(f"{guard.key}: {guard.problem}" for guard in guards)
        raise ConfigError(f"no server can be called from here ({problems})")
    return next(iter(configs.values())), tool


def _server_for(tool: str, config: Config) -> tuple[Config, str | None]:
    """Only the server that has the tool, so that no other is started, and its prefix if it has one."""
    if len(config.servers) == 1:
        return config, None
    prefixes = names.prefixes([server.name for server in config.servers])
    servers = {prefixes[server.name]: server for server in config.servers}
    prefix = next(iter(servers)) if tool == config.retrieval_tool else names.split(tool)[0]
    if prefix not in servers:
        raise _no_such_server(tool, servers)
    return replace(config, servers=(servers[prefix],)), prefix


def _no_such_server(tool: str, servers: Collection[str]) -> ConfigError:
    form, meant = names.join("SERVER", "TOOL"), suggestion(names.split(tool)[0], servers)
    return ConfigError(f"with several servers, a tool is {form}. For SERVER, {meant}")


def _read_arguments(text: str) -> codec.Raw:
    """The call's arguments. They stay text, so that every number reaches the guard as it was typed."""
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


def _about_retrieval(result: Members, config: Config) -> list[str]:
    clip_id = codec.get(codec.get_members(codec.get_members(result, "_meta"), CLIPPED_KEY), "id")
    if not isinstance(clip_id, str):
        return []
    if config.settings.store == "temporary":
        return ["The store is temporary, so the original ended with this command."]
    arguments = codec.dumps({"id": clip_id, "grep": "PATTERN"}).decode()
    return [one_line(f"To read more, repeat this command with: {config.retrieval_tool} '{arguments}'")]
