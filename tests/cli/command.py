"""Run the command line as a person would."""

import json
import subprocess

from tests.support.wire_client import GUARD


def mcp_guard(*arguments, **options):
    done = subprocess.run([*GUARD, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)
    assert "Traceback" not in done.stderr
    return done


def write_config(path, rest="", **commands):
    tables = [
        f"[servers.{name}]\ncommand = {json.dumps(program)}\nargs = {json.dumps([*map(str, arguments)])}\n"
        for name, (program, *arguments) in commands.items()
    ]
    path.write_text("".join(tables) + rest, encoding="utf-8")
    return path
