"""Benchmark machine-learning models across runtimes. Start with `python -m runner --help`."""

__version__ = "0.1.0"
