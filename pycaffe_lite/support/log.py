"""Logging to standard error in glog's line format, which people's scripts parse."""

import contextlib
import functools
import logging
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO, cast

logger = logging.getLogger("pycaffe_lite")
_GLOG_LEVELS = logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL


class GlogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        clock = time.strftime("%m%d %H:%M:%S", time.localtime(record.created))
        microseconds = int(record.created % 1 * 1e6)
        source = f"{record.filename}:{record.lineno}"
        return f"{record.levelname[0]}{clock}.{microseconds:06} {record.process:5} {source}] {record.getMessage()}"


def glog_level(severity: int) -> int:
    """Python's level for glog's 0 (information), 1 (warning), 2 (error) or 3 (fatal)."""
    return _GLOG_LEVELS[min(max(severity, 0), 3)]


def glog_variable(flag: str) -> str:
    return os.environ.get(f"GLOG_{flag}", "")


def minimum_level() -> int:
    # Scripts set the variable in their first lines, which under `pycaffe-lite run` come after this module's import.
    text = glog_variable("minloglevel")
    return standard_error.level or glog_level(int(text) if text.isdecimal() else 0)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= minimum_level():
            print_line(self.format(record), sys.stderr)


standard_error = _StandardError()


@contextlib.contextmanager
def log_to_file(path: Path, level: int = logging.INFO) -> Iterator[None]:
    """Inside, the log is added to this file too."""
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(GlogFormatter())
    handler.setLevel(level)
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # a full disk must not stop the run here
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()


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
    standard_error.setFormatter(GlogFormatter())
    logger.addHandler(standard_error)
    logger.setLevel(logging.INFO)
    logger.propagate = False


_configure()
