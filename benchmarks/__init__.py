"""bignn against the fastest exact peers. Run `python -m benchmarks --help` from the repository's root."""
