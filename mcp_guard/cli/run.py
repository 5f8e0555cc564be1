"""`mcp-guard run`: the proxy.

The server is started first, so that it loads while we do. Hence the imports inside functions.
"""

import subprocess
import sys
from contextlib import suppress
from functools import partial

from mcp_guard.cli.early import command_to_start
from mcp_guard.cli.parser import Parser
from mcp_guard.cli.terminal import complain
from mcp_guard.errors import ConfigError
from mcp_guard.system import processes

_USAGE = "%(prog)s [--listen [HOST:]PORT] [SETTINGS] (-- COMMAND [ARG...] | --url URL | --config FILE)"


def main(argv: list[str]) -> int:
    started = _head_start(argv)
    try:
        return _run(argv, started)
    except ConfigError as error:
        if started is not None:
            processes.signal_groups({started.pid}, "SIGKILL")
            started.wait()
        own_arguments = argv[: argv.index("--")] if "--" in argv else argv
        if sys.stdin.isatty() or any(argument.partition("=")[0] == "--listen" for argument in own_arguments):
            raise
        complain(str(error))
        from mcp_guard.runtime import loop
        from mcp_guard.runtime.stdio import refuse_on_stdio

        loop.run(partial(refuse_on_stdio, str(error)))
        return 2


def _head_start(argv: list[str]) -> "subprocess.Popen[bytes] | None":
    if sys.platform != "win32" and (command := command_to_start(argv)) is not None:
        with suppress(OSError, ValueError):  # the relay will try again, and say why it fails
            return processes.spawn(command)
    return None


def _run(argv: list[str], started: "subprocess.Popen[bytes] | None") -> int:
    from mcp_guard.cli.options import add_options, read_options

    parser = Parser("run", usage=_USAGE, description="Guard a server, for a client on stdio or on HTTP.")
    parser.add_argument(
        "--listen", metavar="[HOST:]PORT", help="serve /mcp, /sse and /healthz in place of stdio"
    )
    add_options(parser)
    options, config = read_options(parser, argv)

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
