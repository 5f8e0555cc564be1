"""A real MCP App: its page reads a PDF through a tool that the model never sees."""

import base64
import random

import pytest

from tests.interop.clients import typescript_client
from tests.interop.programs import program
from tests.support.side_by_side import check_clipped, through_guard

pytestmark = pytest.mark.interop

PDF = b"%PDF-1.4\n" + random.Random(0).randbytes(400_000)


@pytest.mark.parametrize("flags", [[], ["--clip-for-programs"]], ids=["by default", "clip_for_programs"])
def test_an_apps_page_gets_its_bytes_whole_unless_the_user_says_otherwise(tmp_path, flags):
    path = tmp_path / "paper.pdf"
    path.write_bytes(PDF)
    server = [program("mcp-pdf-server"), "--stdio", str(path)]
    with typescript_client(through_guard(server, "--client", "claude-desktop", *flags), "ts1") as client:
        client.tools()
        result = client.call("read_pdf_bytes", url=str(path))
    if flags:
        check_clipped(result)
    else:
        assert base64.b64decode(result["structuredContent"]["bytes"], validate=True) == PDF
