"""Files that are too large to show, the ways in which a model mangles their previews, and honest work."""

import csv
import io
import json
import random
import re
import textwrap

MARK = re.compile(r"\[mcp-guard: \d+ bytes cut\]( line \d+:)?\n?")

_chance = random.Random(0)
_WORDS = ["".join(_chance.choices("etaoinshrdlucmfwypvbg", k=_chance.randint(2, 9))) for _ in range(3000)]


def words(count, chance=_chance):
    return " ".join(chance.choices(_WORDS, k=count))


def record(number):
    return {"id": number, "name": words(2), "state": ["open", "shut"][number % 2], "note": f"é {words(4)}"}


def as_csv(records):
    table = io.StringIO()
    writer = csv.DictWriter(table, list(records[0]), lineterminator="\n", extrasaction="ignore")
    writer.writeheader()
    writer.writerows(records)
    return table.getvalue()


RECORDS = [record(number) for number in range(6000)]
BODY = "".join(f'| {number} | "{words(3)}" | {words(6)} |\n' for number in range(6000))
FILES = {
    "list.json": json.dumps(RECORDS, indent=2),
    "short.json": json.dumps([{"id": number, "name": f"user{number}"} for number in range(20_000)]),
    "tree.json": json.dumps({"version": 3, "rows": RECORDS}),
    "page.json": json.dumps({"id": "p1", "title": "The plan", "body": BODY}),
    "rows.csv": as_csv(RECORDS * 2),
    "rows.jsonl": "".join(f"{json.dumps(row)}\n" for row in RECORDS),
    "code.py": "".join(
        f'def step_{n}(value):\n    """{words(7)}."""\n    return value + {_chance.randrange(9999)}\n\n\n'
        for n in range(5000)
    ),
    "notes.md": "".join(f"## Part {n}\n\n{words(60)}.\n\n{words(50)}.\n\n" for n in range(700)),
    "build.log": "".join(
        f"2026-01-01 10:{n // 200:02}:{n % 60:02} {'INFO' if n % 40 else 'ERROR'} {words(6)}\n"
        for n in range(9000)
    ),
    "kanji.txt": "".join(
        "".join(chr(_chance.randrange(0x4E00, 0x5800)) for _ in range(30)) + "。\n" for _ in range(5000)
    ),
}


def unmarked(preview):
    return MARK.sub("", preview)


def on_json(change, **layout):
    return lambda text: json.dumps(change(json.loads(text)), **layout)


def on_lines(change):
    return lambda text: "\n".join(change(text.splitlines())) + "\n"


def each(change):
    return lambda items: [change(item) for item in items]


def _without(key):
    return each(lambda row: {name: value for name, value in row.items() if name != key})


def _shuffled(items):
    return random.Random(1).sample(items, len(items))


# Each is given what was shown, with the marks taken out as a careful model would, and gives what is written.
MANGLINGS = {
    "as it is": ("list.json", str),
    "add a record": ("list.json", on_json(lambda rows: [*rows, {"id": -1, "note": "x" * 400}])),
    "add a record first": ("list.json", on_json(lambda rows: [{"id": -1, "note": "new"}, *rows])),
    "add as many again": (
        "list.json",
        on_json(lambda rows: [dict(row, id=-1, name="?") for row in rows] + rows),
    ),
    "drop the first records": ("list.json", on_json(lambda rows: rows[len(rows) // 4 :])),
    "drop the last records": ("list.json", on_json(lambda rows: rows[: len(rows) * 2 // 3])),
    "drop every fifth record": ("list.json", on_json(lambda rows: [row for row in rows if row["id"] % 5])),
    "indent by four": ("list.json", on_json(list, indent=4)),
    "indent by tabs, unescaped": ("list.json", on_json(list, indent="\t", ensure_ascii=False)),
    "reverse the records": ("list.json", on_json(lambda rows: rows[::-1])),
    "shuffle the records": ("list.json", on_json(_shuffled)),
    "sort the keys": ("list.json", on_json(list, sort_keys=True)),
    "rename a key": ("list.json", lambda text: text.replace('"name"', '"full_name"')),
    "add a field": ("list.json", on_json(each(lambda row: {"done": False, **row}))),
    "drop a field": ("list.json", on_json(_without("state"))),
    "change a field": ("list.json", on_json(each(lambda row: {**row, "state": "gone"}))),
    "wrap in an object": ("list.json", on_json(lambda rows: {"version": 2, "items": rows})),
    "index by id": ("list.json", on_json(lambda rows: {row["id"]: row for row in rows})),
    "as a Python repr": ("list.json", lambda text: repr(json.loads(text))),
    "as JSON Lines": ("list.json", lambda text: "\n".join(map(json.dumps, json.loads(text)))),
    "as CSV": ("list.json", lambda text: as_csv(json.loads(text))),
    "in a code fence": ("list.json", lambda text: f"Here it is:\n```json\n{text}\n```\n"),
    "reverse short records": ("short.json", on_json(lambda rows: rows[::-1])),
    "rename in short records": ("short.json", lambda text: text.replace('"id"', '"number"')),
    "take the inner list": ("tree.json", on_json(lambda tree: tree["rows"])),
    "change the outer field": ("tree.json", on_json(lambda tree: {**tree, "version": 4}, indent=2)),
    "take the inner string": ("page.json", lambda text: json.loads(text)["body"]),
    "retitle": ("page.json", on_json(lambda page: {**page, "title": "Another plan"})),
    "add a row": ("rows.csv", lambda text: text + "9,new,open,none\n"),
    "sort the rows": (
        "rows.csv",
        on_lines(lambda lines: sorted(lines, key=lambda line: line.split(",")[1:])),
    ),
    "add a column": ("rows.csv", on_lines(each(lambda line: f"{line},yes"))),
    "use tabs and CRLF": ("rows.csv", lambda text: text.replace(",", "\t").replace("\n", "\r\n")),
    "shuffle the lines": ("rows.jsonl", on_lines(_shuffled)),
    "rename a variable": ("code.py", lambda text: text.replace("value", "amount")),
    "add a header and re-indent": ("code.py", lambda text: "import os\n\n" + text.replace("    ", "\t")),
    "comment it out": ("code.py", on_lines(each(lambda line: f"# {line}"))),
    "wrap the lines": ("notes.md", on_lines(each(textwrap.fill))),
    "in capitals": ("notes.md", str.upper),
    "add a section first": (
        "notes.md",
        lambda text: f"# Summary\n\n{words(200, random.Random(2))}\n\n{text}",
    ),
    "reverse a log": ("build.log", on_lines(lambda lines: lines[::-1])),
    "add to a log": ("build.log", lambda text: text + "2026-01-02 00:00:00 INFO done\n"),
    "escape Japanese": ("kanji.txt", json.dumps),
}

# Each is given the whole file, as a model that got it some other way has it, and gives what is written.
REWRITES = {
    "as it is": ("list.json", str),
    "add a record": ("list.json", on_json(lambda rows: [*rows, {"id": -1}], indent=2)),
    "drop a few records": ("list.json", on_json(lambda rows: rows[50:], indent=2)),
    "minify": ("list.json", on_json(list, separators=(",", ":"), ensure_ascii=False)),
    "sort the keys": ("list.json", on_json(list, sort_keys=True)),
    "reverse": ("short.json", on_json(lambda rows: rows[::-1])),
    "indent": ("tree.json", on_json(dict, indent=1)),
    "retitle": ("page.json", on_json(lambda page: {**page, "title": "Another plan"})),
    "add rows": ("rows.csv", lambda text: text + text[:50_000]),
    "use CRLF": ("rows.jsonl", lambda text: text.replace("\n", "\r\n")),
    "rename a variable": ("code.py", lambda text: text.replace("value", "item")),
    "fix a heading": ("notes.md", lambda text: text.replace("## Part 0", "# Title")),
    "add to a log": ("build.log", lambda text: text + "done\n"),
    "add to Japanese": ("kanji.txt", lambda text: text + "終\n"),
    "empty a list": ("list.json", lambda text: "[]"),
    "start a log afresh": ("build.log", lambda text: "2026-02-02 09:00:00 INFO the log was rotated\n" * 40),
    "write other prose": ("notes.md", lambda text: words(1500, random.Random(3))),
    "write other code": ("code.py", lambda text: "".join(f"LIMIT_{n} = {n * 7919}\n" for n in range(500))),
    "keep only the header": ("rows.csv", lambda text: text.partition("\n")[0]),
}
