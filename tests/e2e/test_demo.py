import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_the_demo_clips_keeps_refuses_and_finds():
    done = subprocess.run([sys.executable, DEMO], capture_output=True, encoding="utf-8", check=True)
    _, clipped, image, refused, found = (" ".join(part.split()) for part in re.split(r"\n\d\. ", done.stdout))
    assert re.search(r"3,\d{3},\d{3} bytes from the server, [78],\d{3} to the model", clipped)
    assert "ERROR" not in clipped
    assert re.search(r"image/png, 19\d,\d{3} bytes", image)
    assert "service" in refused and "integer" in refused
    assert "step 34666 ERROR cannot link: libssl.so.3 is missing" in found
    assert re.search(r"refused.*deploy|deploy.*refused", done.stderr)
