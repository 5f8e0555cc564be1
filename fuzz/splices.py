"""Random bytes are almost never a config or a table, so an input is a list of splices into a sample."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))  # the samples are the tests' own


def spliced(choices, text, pieces):
    while choices.remaining_bytes():
        start = choices.ConsumeIntInRange(0, len(text))
        end = start + choices.PickValueInList([0, 0, 0, 1, 2, 7, 30, 500, len(text)])
        piece = choices.PickValueInList([*pieces, "", None])
        if piece is None:
            piece = choices.ConsumeUnicodeNoSurrogates(choices.ConsumeIntInRange(1, 200))
        text = text[:start] + (piece * choices.PickValueInList([1, 1, 1, 3, 200]))[:4000] + text[end:]
    return text
