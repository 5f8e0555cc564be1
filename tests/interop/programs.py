import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest


def program(name):
    """The path of a program. A missing one fails the test: a skip would pass for proof."""
    return shutil.which(name) or pytest.fail(
        f"{name} is not on PATH. `make interop` installs it in .tools/bin and puts that on PATH.",
        pytrace=False,
    )


@contextmanager
def serving(command, **popen):
    """Run a server whose first line of output is its URL, and give that."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "the server did not start"
            yield url
        finally:
            process.kill()


def git(folder, *arguments):
    """Run git without the developer's own identity, hooks or signing."""
    identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.com"]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = [program("git"), *identity, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def commit_all(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Add everything")
