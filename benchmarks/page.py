"""Write a section's figures into docs/benchmarks.md, between its two markers."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.tables import Table

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
CHART = PAGE.with_suffix(".svg")


def rewrite(page: Path, section: str, tables: Sequence[Table]) -> None:
    """Each section names its own hardware, as it may be measured alone."""
    opening, closing = f"<!-- {section} -->", f"<!-- /{section} -->"
    before, rest = page.read_text(encoding="utf-8").split(opening)
    _, after = rest.split(closing)
    parts = [before + opening, *(table.markdown() for table in tables), _hardware(), closing + after]
    page.write_text("\n\n".join(parts), encoding="utf-8")


def _hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{memory:.0f} GiB, {platform.system()}, Python {platform.python_version()}."
    )
