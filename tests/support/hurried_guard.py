"""The guard with a short shutdown budget, for tests that have to sit through it.

`HURRIED_GUARD` takes the place of `GUARD` in a command.
"""

import sys

HURRIED_GUARD = [sys.executable, __file__]

if __name__ == "__main__":
    from mcp_guard.cli.main import main
    from mcp_guard.transports.endpoint import SHUTDOWN

    SHUTDOWN.seconds = 2.0
    sys.exit(main())
