from mcp_guard.clipping.kinds.preview import Cutter


def read(text: bytes) -> Cutter | None:
    return None
