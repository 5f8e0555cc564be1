"""Run in Headroom's environment: `headroom_logs.py BYTES...`, with one log a line on stdin, as JSON.

For each log it prints a list: the output for each size, and then the output with default settings.
Headroom's budget is in lines, so a size gets the longest output that fits, or the end of the shortest.
"""

import json
import sys

from headroom.transforms.log_compressor import LogCompressor, LogCompressorConfig

_LINE_BUDGETS = (200, 100, 70, 50, 35, 25, 15, 10)


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]]
    compressors = {
        lines: LogCompressor(LogCompressorConfig(max_total_lines=lines, enable_ccr=False))
        for lines in _LINE_BUDGETS
    }
    for line in sys.stdin:
        log = json.loads(line)
        outputs = {lines: one.compress(log).compressed.encode() for lines, one in compressors.items()}
        shortest = min(outputs.values(), key=len)
        fitted = [
            max(
                (output for output in outputs.values() if len(output) <= size),
                key=len,
                default=shortest[-size:],
            )
            for size in sizes
        ]
        usual = outputs[LogCompressorConfig().max_total_lines]
        print(json.dumps([output.decode(errors="ignore") for output in (*fitted, usual)]))


if __name__ == "__main__":
    main()
