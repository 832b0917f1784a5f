"""Logging to standard error in glog's line format, which people's scripts parse."""

import contextlib
import functools
import logging
import os
import sys
import time
from collections.abc import Iterator
from typing import TextIO, cast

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


class BestEffortStream:
    """Drops the text that a stream cannot take: its terminal or reader has gone, its disk is full, or it is closed."""

    def __init__(self, stream: TextIO | None) -> None:
        # Python itself has None for a descriptor that was closed when it started.
        self.stream = None if getattr(stream, "closed", False) else stream

    def __getattr__(self, name: str) -> object:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        if self.stream is not None:
            try:
                self.stream.write(text)
                self.stream.flush()
            except OSError:
                discard_unwritten(self.stream)
        return len(text)

    def flush(self) -> None:
        self.write("")

    def isatty(self) -> bool:
        return self.stream is not None and self.stream.isatty()


def discard_unwritten(stream: TextIO) -> None:
    """Empties a failed stream's buffer, or Python would fail on it again at exit. The stream itself may recover."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as null:
        descriptor = stream.fileno()
        original = os.dup(descriptor)
        try:
            os.dup2(null.fileno(), descriptor)
            stream.flush()
        finally:
            os.dup2(original, descriptor)
            os.close(original)


@contextlib.contextmanager
def best_effort_output() -> Iterator[None]:
    """Inside, no `print` can fail, whether it is a progress bar's or a user's layer's."""
    output, errors = (cast(TextIO, BestEffortStream(stream)) for stream in (sys.stdout, sys.stderr))
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        yield


def print_line(text: str, file: TextIO | None) -> None:
    """Never fails. A progress bar may be on the terminal's last line: this wipes it, and it redraws below."""
    if (terminal := BestEffortStream(sys.stderr)).isatty():
        terminal.write("\r\x1b[K")
    BestEffortStream(file).write(f"{text}\n")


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
