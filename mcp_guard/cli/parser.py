"""argparse, with errors as one line."""

import argparse
import re
from typing import NoReturn

from mcp_guard.errors import ConfigError, nearest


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

    def read(self, argv: list[str]) -> argparse.Namespace:
        options, unknown = self.parse_known_intermixed_args(argv)
        if unknown:
            self.refuse(unknown[0], "quote a value that holds spaces")
        return options

    def refuse(self, argument: str, advice: str) -> NoReturn:
        """Only a flag's name is shown: any other word may be a piece of a secret."""
        flag = argument.partition("=")[0]
        if not re.fullmatch(r"--[\w-]+|-\w", flag):
            self.error(f"an argument is left over: {advice}")
        meant = nearest(
            flag.lstrip("-"), re.findall(r"(?:^  |, )--([a-z-]+)", self.format_help(), re.MULTILINE)
        )
        self.error(f"unknown flag {flag}" + (f": did you mean --{meant}?" if meant else ""))

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message} (see `{self.prog} --help`)")
