"""argparse, with errors as one line."""

import argparse
from typing import NoReturn

from mcp_guard.config.errors import ConfigError


class Parser(argparse.ArgumentParser):
    def __init__(
        self, command: str, *, description: str = "", usage: str | None = None, add_help: bool = True
    ) -> None:
        super().__init__(
            prog=f"mcp-guard {command}",
            usage=usage,
            description=description,
            add_help=add_help,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message} (see `{self.prog} --help`)")
