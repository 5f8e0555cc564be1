"""A unified diff: the hunks of source before those of generated files, and a map of the files.

It reads what `git diff`, `git show`, `git log -p`, `git format-patch` and `diff -ru` write. The map has
each file under its folder or commit, or only the folders when there are too many:

    Diff of 3 files, +52 -7. As line-end_line, name, status, lines added and removed:
    src/
    1-40 app.py M +12 -7
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from mcp_guard.clipping.kinds.lines import Selection
from mcp_guard.clipping.kinds.outline import (
    Outline,
    Outlined,
    bounded,
    is_output,
    label,
    line_at,
    line_starts,
    sample,
    size,
    take_start_of,
)
from mcp_guard.clipping.kinds.preview import Cutter, Preview
from mcp_guard.wire.text import abridge, text_start

_LEAST_SHARE_BYTES = 900
_MOST_CAPTION_LINES = 8

_GIT_FILE = re.compile(rb"\ndiff --(?:git|cc|combined) ")
_PLAIN_FILE = re.compile(
    rb"\n(?:--- [^\n]*+\n\+\+\+ [^\n]*+(?:\nBinary files |(?=\n@@ -|\n\r?\n|\n?\Z))"
    rb"|Only in [^\n]*?: |Binary files [^\n]* differ)"
)
_OPENS_AS_COMMIT = re.compile(rb"(?:.*\n)?(?:commit|From) [0-9a-f]{7,64}\b|[0-9a-f]{7,64} .*\ndiff --")
_COMMIT = re.compile(rb"\n(?:commit |From )?([0-9a-f]{7})[0-9a-f]{0,57}(?=[ \r\n])(.*)")
_OWN_LINE = re.compile(rb"\n(?!commit |Merge: |Author|Commit|Date: )\S")
_SUBJECT = re.compile(rb"\n(?:    |Subject: )(.*)")
_HEADER = re.compile(
    rb"[^\n]*+\n?(?:(?:index |(?:old|new|deleted|new file|deleted file) mode |(?:dis)?similarity |mode "
    rb"|rename |copy |--- |\+\+\+ |Binary files |GIT binary )[^\n]*+\n?){0,12}"
)
_EDITED = re.compile(rb"diff --git a/(\S++) b/\1\r?\nindex [^\n]*+\n--- a/")  # the usual case, read quickly
_HUNK = re.compile(rb"(@@+) -\d+(?:,(\d+))?")
_AFTER_HUNK = re.compile(rb"\n[^ +\\\r\n-]")
_FIELD = re.compile(rb"(?m)^(---|\+\+\+|(?:rename|copy) (?:from|to)) ([^\t\r\n]*)")
_ESCAPE = re.compile(rb'\\(?:([0-3][0-7][0-7])|(["\\]))')
_GENERATED_ENDINGS = (
    *(
        ".lock",
        ".lockb",
        ".lockfile",
        "-lock.json",
        "-lock.yaml",
        ".lock.json",
        ".lock.hcl",
        "shrinkwrap.json",
    ),
    *(".sum", ".resolved", ".map", ".snap", ".svg", ".min.js", ".min.css", "_pb2.py", ".pb.go", ".g.dart"),
)
_GENERATED_PLACE = re.compile(r"[/._](?:(?:dist|vendor|node_modules)/|generated[/._])")
_LEAST_ROW_BYTES = 10
_MOST_DEPTH = 12


class _ChangedFile(NamedTuple):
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


def read(text: bytes) -> Cutter | None:
    opening = b"\n" + sample(text, 0, 256)
    in_commits = _OPENS_AS_COMMIT.match(opening, 1) is not None
    head = b"\n" + sample(text, 0, 262_144 if in_commits else 16_384)
    pattern = _GIT_FILE if b"\ndiff --" in head and _GIT_FILE.search(head) else _PLAIN_FILE
    if (first := pattern.search(head)) is None:
        return None
    if not in_commits and not _is_caption(head[: first.start()]):
        return None
    starts, stop = bounded(line_starts(pattern, text), text)
    files = list(_files(text, starts, stop or len(text), in_commits))
    if stop is None:
        outside = len(text) - starts[0] - sum(file.end - file.start for file in files)
        after = text[max(files[-1].end, len(text) - 4096) :]
        if not _is_caption(after) or (not in_commits and outside > 1024 + 300 * len(files)):
            return None
    return _Diff(text, files, is_complete=stop is None)


def _is_caption(lines: bytes) -> bool:
    """Whether this could stand before or after a diff, without the diff being a mere quotation in it."""
    return len(_OWN_LINE.findall(lines)) <= _MOST_CAPTION_LINES and not is_output(lines)


class _Diff(Outlined):
    def __init__(self, text: bytes, files: list[_ChangedFile], *, is_complete: bool) -> None:
        ends = {file.start: file.end for file in files}
        outline = Outline(
            text,
            "Files",
            list(ends),
            [0] * len(files),
            lambda index: (files[index].old_path, files[index].path),
            last_line=lambda start, _: ends[start] - 1,
        )
        super().__init__(outline, is_document=False)  # its map is worth more than a longer prefix
        self._files, self._is_complete = files, is_complete

    def cut(self, budget: int) -> Preview:
        text, files = self._text, self._files
        drawn = _draw(files, budget // 2, is_complete=self._is_complete)
        selection = Selection(text, budget - len(drawn.encode()))
        take_start_of(selection, text, 0, files[0].start, selection.room // 4)
        unread = None
        for rank in range(3):
            peers = [file for file in files if file.rank == rank]
            # Each gets a share first, so that one long file does not hide the rest.
            share = max(_LEAST_SHARE_BYTES, selection.room // max(1, len(peers)))
            shown_ends = []
            for file in peers:
                has_room = selection.room >= min(file.end - file.start, _LEAST_SHARE_BYTES // 3)
                if not has_room and selection.stretches:
                    shown_ends.append(file.start)
                    break
                shown_ends.append(take_start_of(selection, text, file.start, file.end, share))
            for file, end in zip(peers, shown_ends, strict=False):
                if end > file.start:
                    end = take_start_of(selection, text, end, file.end, selection.room)
                if end < file.end and unread is None:
                    unread = end
        if unread is None:  # the bulk is not in hunks
            unread = take_start_of(selection, text, 0, len(text), selection.room)
        return selection.preview({"offset": unread}, drawn)


def _files(text: bytes, starts: list[int], stop: int, in_commits: bool) -> Iterator[_ChangedFile]:
    line, counted, commit = 1, 0, ""
    for start, limit in zip(starts, [*starts[1:], stop], strict=True):
        if in_commits and start > counted:
            commit = _last_commit(text, counted, start) or commit
        header = _HEADER.match(text, start, limit)
        assert header is not None  # every part of the pattern is optional
        end, added, removed = _hunks(text, header.end(), limit)
        path, status, old_path = _identify(header[0])
        line += text.count(b"\n", counted, start)
        end_line = line + text.count(b"\n", start, end - 1)
        is_generated = path.endswith(_GENERATED_ENDINGS) or _GENERATED_PLACE.search(f"/{path}")
        rank = 2 if is_generated else 1 if status == "D" or end == header.end() else 0
        yield _ChangedFile(start, end, line, end_line, path, status, old_path, added, removed, rank, commit)
        line, counted = end_line, end - 1


def _hunks(text: bytes, start: int, limit: int) -> tuple[int, int, int]:
    """Where the hunks that open at `start` end, and the lines that they add and remove."""
    last = text.rfind(b"\n@@", start - 1, limit) + 1
    if not text.startswith(b"@@", start) or (hunk := _HUNK.match(text, last)) is None:
        return start, 0, 0
    after = _AFTER_HUNK.search(text, last, limit)
    end = after.start() + 1 if after else limit
    if text.endswith((b"\n-- \n", b"\n-- \r\n"), last, end):  # a mail's signature, or a removed "- "
        old_lines = sum(text.count(sign, last, end) for sign in (b"\n ", b"\n-"))
        if old_lines > int(hunk[2] or 1):
            end = text.rindex(b"-- ", last, end)
    added = removed = 0
    for column in range(min(len(hunk[1]) - 1, 8)):  # a merge has a column for each parent
        added += text.count(b"\n%b+" % (b" " * column), start, end)
        removed += text.count(b"\n%b-" % (b" " * column), start, end)
    return end, added, removed


def _identify(header: bytes) -> tuple[str, str, str]:
    """A file's path, its status, and its earlier path if that differs."""
    if edited := _EDITED.match(header):
        return label(edited[1], 300), "M", ""
    first = line_at(header, 0, 2000)
    if first.startswith(b"Only in "):
        return label(b"/".join(first[8:].split(b": ", 1)), 300), "only here", ""
    fields = dict(_FIELD.findall(header))
    old, new = _path(fields.get(b"---", b"")), _path(fields.get(b"+++", b""))
    status = "M"
    if old == "/dev/null" or b"\nnew file" in header or b"\t1970-01-01 " in first:
        status = "A"
    elif new == "/dev/null" or b"\ndeleted file" in header or b"\t1970-01-01 " in header:
        status = "D"
    binary = " binary" * (b"Binary files " in header or b"\nGIT binary" in header)
    for verb, letter in ((b"rename", "R"), (b"copy", "C")):
        if verb + b" to" in fields:
            return _path(fields[verb + b" to"]), letter + binary, _path(fields.get(verb + b" from", b""))
    if not new:  # only the first line names it, twice
        if first.startswith(b"diff --git "):
            names = first.removeprefix(b"diff --git ")
            old, new = _path(names[: len(names) // 2]), _path(names[len(names) // 2 + 1 :])
        else:
            new = _path(first.removesuffix(b" differ").rpartition(b" and " if binary else b" ")[2])
    if old[:2] in ("a/", "/d", "") and new[:2] in ("b/", "/d"):
        old, new = old.removeprefix("a/"), new.removeprefix("b/")
        if status == "M" and old and old != new and b"\t" not in first:
            return new, "R" + binary, old
    return old if new == "/dev/null" else new, status + binary, ""


def _path(name: bytes) -> str:
    if name.startswith(b'"'):  # git writes other bytes than ASCII as octal escapes
        name = _ESCAPE.sub(
            lambda match: bytes([int(match[1], 8)]) if match[1] else match[2], name[1:-1][:1200]
        )
    return label(name[:1200], 300)


def _last_commit(text: bytes, start: int, end: int) -> str:
    """The short hash and the subject of the last commit between two files."""
    between = b"\n" + text[max(start, text_start(text), end - 262_144) : end]
    *_, commit = None, *_COMMIT.finditer(between)
    if commit is None:
        return ""
    subject = _SUBJECT.search(between, commit.end())
    return label(b"%b %b" % (commit[1], subject[1][:200] if subject else commit[2][:200]), 60)


class _Group(NamedTuple):
    """Files that follow one another in one folder or commit."""

    title: str
    prefix: int
    """How much of each path the title gives."""
    files: Sequence[_ChangedFile]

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


def _draw(files: Sequence[_ChangedFile], room: int, *, is_complete: bool) -> str:
    """The fullest map that fits."""
    commits = len({file.commit for file in files})
    totals = f"Diff of {_totals(files)}" + (f", in {commits} commits." if commits > 1 else ".")
    if not is_complete:
        totals = f"{totals} That is up to line {files[-1].end_line}; the rest was not counted."
    full = f"{totals} As line-end_line, name, status, lines added and removed:"
    legend = "As first line, name, status unless modified, lines added and removed:"
    deepest = 1 if commits > 1 else max(file.path.count("/") for file in files)
    depths = range(min(max(deepest, 1), _MOST_DEPTH), 0, -1)
    if len(files) * _LEAST_ROW_BYTES <= room:
        groupings = [_groups(files, depth, by_commit=commits > 1) for depth in depths]
        for heading in (full, f"{totals} {legend}"):
            for groups in groupings:
                rows = [heading, *(row for group in groups for row in group.rows(full=heading is full))]
                if size(rows) <= room:
                    return "\n".join(rows)
    most = max(files, key=lambda file: file.added + file.removed)  # a folder's row would hide it
    heading, drawn = f"{totals} Most changed: {abridge(most.path, 60)}. {legend}", ""
    for depth in reversed(depths):
        groups = _groups(files, depth, by_commit=commits > 1)
        if len(groups) * _LEAST_ROW_BYTES > room or not (deeper := _summarised(heading, groups, room)):
            break
        drawn = deeper
    return drawn or _first_groups(totals, groups, room)


def _groups(files: Sequence[_ChangedFile], depth: int, *, by_commit: bool) -> list[_Group]:
    if by_commit:
        return [
            _Group(f"commit {key}:", 0, list(run)) for key, run in groupby(files, lambda file: file.commit)
        ]

    def folder(file: _ChangedFile) -> str:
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


def _totals(files: Sequence[_ChangedFile]) -> str:
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    return f"{len(files)} file{'s' * (len(files) > 1)}, +{added} -{removed}"
