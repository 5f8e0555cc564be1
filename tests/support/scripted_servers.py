"""Commands for servers that misbehave as processes. They are Python, as Windows has no `sh`."""

import sys

from tests.support.wire_client import RAW_SERVER


def python(script):
    return [sys.executable, "-S", "-c", f"import os, signal, subprocess, sys, time\n{script}"]


def raw_server_after(script):
    """The raw server, in a process that runs `script` first."""
    return python(f"{script}\nimport runpy; runpy.run_path({RAW_SERVER[1]!r}, run_name='__main__')")
