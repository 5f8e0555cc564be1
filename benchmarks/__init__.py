"""The benchmarks behind docs/benchmarks.md. Run them with `python -m benchmarks`, on Linux.

A section (`rivals`, `retrieval`, `wide`) picks cases from `shapes`, puts them in a `Site` for
`upstream` to serve, reaches them by `routes` with the lean `clients`, and times them with `timing`.
"""
