"""The map of a diff: each file under its folder or commit, or only the folders when there are too many.

Diff of 3 files, +52 -7. As line-end_line, name, status, lines added and removed:
src/
1-40 app.py M +12 -7
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from mcp_guard.clipping.kinds.outline import size

_LEAST_ROW_BYTES = 10
_MOST_DEPTH = 12


class ChangedFile(NamedTuple):
    start: int
    end: int
    line: int
    end_line: int
    path: str
    status: str
    """As git has it (A, D, M, R or C), and whether the file is binary."""
    old_path: str
    added: int
    removed: int
    rank: int
    """0 for source, 1 for a file that is deleted or has no hunks, 2 for a generated one."""
    commit: str


class _Group(NamedTuple):
    """Files that follow one another in one folder or commit."""

    title: str
    prefix: int
    """How much of each path the title gives."""
    files: Sequence[ChangedFile]

    def summary(self) -> str:
        return f"{self.files[0].line}-{self.files[-1].end_line} {self.title} {_totals(self.files)}"

    def rows(self, *, full: bool) -> Iterator[str]:
        yield self.title
        for file in self.files:
            name = file.path[self.prefix :]
            if full:
                origin = f" from {file.old_path}" if file.old_path else ""
                words = [f"{file.line}-{file.end_line}", name, file.status + origin]
            else:
                words = [str(file.line), name, file.status.removeprefix("M").lstrip()]
            words += [f"+{file.added}" if file.added else "", f"-{file.removed}" if file.removed else ""]
            yield " ".join(filter(None, words))


def draw(files: Sequence[ChangedFile], room: int, *, is_complete: bool) -> str:
    """The fullest map that fits."""
    commits = len({file.commit for file in files})
    totals = f"Diff of {_totals(files)}" + (f", in {commits} commits." if commits > 1 else ".")
    if not is_complete:
        totals = f"{totals} That is up to line {files[-1].end_line}; the rest was not counted."
    full = f"{totals} As line-end_line, name, status, lines added and removed:"
    short = f"{totals} As line (end_line is before the next), name, status if not M, lines added and removed:"
    deepest = 1 if commits > 1 else max(file.path.count("/") for file in files)
    depths = range(min(max(deepest, 1), _MOST_DEPTH), 0, -1)
    if len(files) * _LEAST_ROW_BYTES <= room:
        groupings = [_groups(files, depth, by_commit=commits > 1) for depth in depths]
        for heading in (full, short):
            for groups in groupings:
                rows = [heading, *(row for group in groups for row in group.rows(full=heading is full))]
                if size(rows) <= room:
                    return "\n".join(rows)
    drawn = ""
    for depth in reversed(depths):
        groups = _groups(files, depth, by_commit=commits > 1)
        if len(groups) * _LEAST_ROW_BYTES > room or not (deeper := _summarised(short, groups, room)):
            break
        drawn = deeper
    return drawn or _first_groups(totals, groups, room)


def _groups(files: Sequence[ChangedFile], depth: int, *, by_commit: bool) -> list[_Group]:
    if by_commit:
        return [
            _Group(f"commit {key}:", 0, list(run)) for key, run in groupby(files, lambda file: file.commit)
        ]

    def folder(file: ChangedFile) -> str:
        return file.path[: len(file.path) - len(file.path.split("/", depth)[-1])]

    return [_Group(key or "./", len(key), list(run)) for key, run in groupby(files, folder)]


def _summarised(heading: str, groups: Sequence[_Group], room: int) -> str:
    """A row for each group, and the files of as many as fit, the most changed source first."""
    blocks = [[group.summary()] for group in groups]
    spare = room - size([heading]) - sum(map(size, blocks))
    if spare < 0:
        return ""

    def worth(index: int) -> float:
        files = groups[index].files
        return sum(file.added + file.removed for file in files if file.rank == 0) / len(files)

    for index in sorted(range(len(groups)), key=lambda index: (len(groups[index].files) > 1, -worth(index))):
        if len(groups[index].files) * _LEAST_ROW_BYTES <= spare + size(blocks[index]):
            rows = list(groups[index].rows(full=False))
            if (more := size(rows) - size(blocks[index])) <= spare:
                blocks[index], spare = rows, spare - more
    return "\n".join([heading, *(row for block in blocks for row in block)])


def _first_groups(totals: str, groups: Sequence[_Group], room: int) -> str:
    heading = f'{totals} The first, as line-end_line ("section":"PATH" reads any file):'
    rows = [group.summary() for group in groups[: room // _LEAST_ROW_BYTES]]
    fitting = sum(size([heading]) + used <= room for used in accumulate(size([row]) for row in rows))
    return "\n".join([heading, *rows[:fitting]]) if fitting else totals if len(totals) <= room else ""


def _totals(files: Sequence[ChangedFile]) -> str:
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    return f"{len(files)} file{'s' * (len(files) > 1)}, +{added} -{removed}"
