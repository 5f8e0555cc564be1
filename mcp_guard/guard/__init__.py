"""One client and one upstream: messages in, actions out. No I/O.

from_client   -> guard.py -> calls.py -> ToUpstream
from_upstream -> results.py           -> ToClient, or first Cap
"""
