import shutil

import pytest


def program(name):
    """The path of a program. A missing one fails the test: a skip would pass for proof."""
    return shutil.which(name) or pytest.fail(
        f"{name} is not on PATH. `make interop` installs it in .tools/bin and puts that on PATH.",
        pytrace=False,
    )
