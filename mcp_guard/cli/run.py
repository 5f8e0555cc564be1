"""`mcp-guard run`: the proxy.

The server is started as soon as that is safe (`early.py`), so that it loads while we do.
Hence the imports inside functions.
"""

import subprocess
import sys
from contextlib import suppress
from functools import partial

from mcp_guard.cli.early import command_after_reading, command_before_reading, split_command
from mcp_guard.cli.terminal import complain
from mcp_guard.config.targets import Command
from mcp_guard.errors import ConfigError
from mcp_guard.system.processes import spawn

_USAGE = "%(prog)s [--listen [HOST:]PORT] [SETTINGS] (-- COMMAND [ARG...] | --url URL | --config FILE)"


def main(argv: list[str]) -> int:
    try:
        return _run(argv)
    except ConfigError as error:
        own_arguments, _ = split_command(argv)
        if sys.stdin.isatty() or any(argument.partition("=")[0] == "--listen" for argument in own_arguments):
            raise
        complain(str(error))
        from mcp_guard.runtime import loop
        from mcp_guard.runtime.stdio import refuse_on_stdio

        loop.run(partial(refuse_on_stdio, str(error)))
        return 2


def _start(command: Command | None) -> "subprocess.Popen[bytes] | None":
    if command is not None:
        with suppress(OSError, ValueError):  # the relay will try again, and say why it fails
            return spawn(command)
    return None


def _run(argv: list[str]) -> int:
    started = _start(command_before_reading(argv))

    from mcp_guard.cli.options import add_options, read_options
    from mcp_guard.cli.parser import Parser

    parser = Parser("run", usage=_USAGE, description="Guard a server, for a client on stdio or on HTTP.")
    parser.add_argument(
        "--listen", metavar="[HOST:]PORT", help="serve /mcp, /sse and /healthz in place of stdio"
    )
    add_options(parser)
    options, config = read_options(parser, argv)
    if started is None and options.listen is None:
        started = _start(command_after_reading(config))

    from mcp_guard.runtime import loop

    if options.listen is None:
        from mcp_guard.runtime.stdio import serve_stdio

        return 0 if loop.run(partial(serve_stdio, config, started)) else 1

    from mcp_guard.runtime.assembly import open_service
    from mcp_guard.runtime.listen import listen

    host, port = _address(options.listen)

    async def serve_http() -> None:
        async with open_service(config) as service:
            await listen(service, config.settings, host, port)

    try:
        loop.run(serve_http)
    except OSError as error:
        complain(f"cannot listen on {options.listen}: {error.strerror or error}")
        return 1
    return 0


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise ConfigError(f"--listen takes [HOST:]PORT, with a port from 0 to 65535, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)
