"""Logging to standard error in glog's line format, which people's scripts parse."""

import functools
import logging
import os
import sys
import time
from typing import TextIO

logger = logging.getLogger("pycaffe_lite")


class GlogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        clock = time.strftime("%m%d %H:%M:%S", time.localtime(record.created))
        microseconds = int(record.created % 1 * 1e6)
        source = f"{record.filename}:{record.lineno}"
        return f"{record.levelname[0]}{clock}.{microseconds:06} {record.process:5} {source}] {record.getMessage()}"


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_line(self.format(record), sys.stderr)


def print_line(text: str, file: TextIO | None = None) -> None:
    """A progress bar may be on the terminal's last line: this wipes it, and it redraws below."""
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    print(f"{text}\n", end="", file=file, flush=True)


@functools.cache
def note_once(message: str) -> None:
    logger.info(message, stacklevel=2)


@functools.cache
def warn_once(message: str) -> None:
    logger.warning(message, stacklevel=2)


def _configure() -> None:
    handler = _StandardError()
    handler.setFormatter(GlogFormatter())
    levels = {"1": logging.WARNING, "2": logging.ERROR, "3": logging.CRITICAL}
    handler.setLevel(levels.get(os.environ.get("GLOG_minloglevel", ""), logging.INFO))  # noqa: SIM112
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


_configure()
