"""The parts of tools/benchmark.py: `prepare` writes one net in every engine's format, and `run` tries one engine."""
