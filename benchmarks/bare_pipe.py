"""`bare_pipe.py COMMAND...`: copies bytes both ways and reads none. No proxy can add less than this."""

import fcntl
import os
import select
import subprocess
import sys

_PIPE_BYTES = 1 << 20

child = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
targets = {0: child.stdin.fileno(), child.stdout.fileno(): 1}
poller = select.epoll()
for source, target in targets.items():
    poller.register(source, select.EPOLLIN)
    for pipe in (source, target):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
buffer = memoryview(bytearray(_PIPE_BYTES))
while True:
    for source, _ in poller.poll():
        if not (count := os.readv(source, [buffer])):
            sys.exit()
        os.write(targets[source], buffer[:count])
