"""Reads the figures in a training log, ours or Caffe's, and writes them as CSV."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.support.paths import PathLike

Row = dict[str, float]
FIXED_COLUMNS = ("NumIters", "Seconds", "LearningRate")
TEST_NET_COLUMN = "TestNet"

_NUMBER = r"[-+]?(?:nan|inf|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)"
_STAMP = re.compile(r"[IWEF](?:\d{4})?(\d\d)(\d\d) (\d\d):(\d\d):(\d\d\.\d+)")  # newer glog adds the year
_ITERATION = re.compile(r"Iteration (\d{1,18})\b")
_VALUE = re.compile(rf"\b(lr|loss) = ({_NUMBER})")
_TEST_NET = re.compile(r"Testing net \(#(\d{1,9})\)")
_OUTPUT = re.compile(rf"(Train|Test) net output #\d+: (.{{1,1000}}?) = ({_NUMBER})")


class TrainingLog(NamedTuple):
    """A row has FIXED_COLUMNS and then the net's outputs. With several test nets, a test row says which it is of."""

    train: list[Row]
    test: list[Row]
    losses: list[tuple[int, float]]  # the solver's total, smoothed over average_loss iterations
    rates: list[tuple[int, float]]


def _timed_lines(text: str) -> Iterator[tuple[float, str]]:
    """Each line with its time in seconds. Stamps have no year, so it is a leap year if 29 February appears."""
    months = [31, 29 if re.search(r"0229 \d\d:", text) else 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
    seconds, years, last_month = math.nan, 0, 0
    for line in text.split("\n"):
        if stamp := _STAMP.search(line):
            month, day, hour, minute = map(int, stamp.groups()[:4])
            years, last_month = years + (month < last_month), month
            days = years * sum(months) + sum(months[: month - 1]) + day
            seconds = ((days * 24 + hour) * 60 + minute) * 60 + float(stamp[5])
        yield seconds, line


def read_log(path: PathLike) -> TrainingLog:
    log = TrainingLog([], [], [], [])
    start, iteration, rate, test_net = math.nan, None, math.nan, 0
    open_rows: dict[str, tuple[Row, Counter[str]]] = {}
    awaiting_rate: list[Row] = []  # an iteration's rate is logged after its outputs
    for seconds, line in _timed_lines(read_text(path)):
        if math.isnan(start) and ("Solving" in line or "Iteration" in line):
            start = seconds
        if iteration is not None and (output := _OUTPUT.search(line)):
            phase, name, value = output.groups()
            if phase not in open_rows:
                row = dict(zip(FIXED_COLUMNS, (iteration, round(seconds - start, 6), rate)))
                row |= {TEST_NET_COLUMN: test_net} if phase == "Test" else {}
                open_rows[phase] = row, Counter(row.keys())
                (log.train if phase == "Train" else log.test).append(row)
                awaiting_rate.append(row)
            row, seen = open_rows[phase]
            row[f"{name}[{seen[name]}]" if seen[name] else name] = float(value)  # an output may have many values
            seen[name] += 1
        elif heading := _ITERATION.search(line):
            if int(heading[1]) != iteration:
                iteration, awaiting_rate = int(heading[1]), []
            open_rows.clear()
            if testing := _TEST_NET.search(line):
                test_net = int(testing[1])
            elif figure := _VALUE.search(line):
                (log.rates if figure[1] == "lr" else log.losses).append((int(heading[1]), float(figure[2])))
                if figure[1] == "lr":
                    rate = float(figure[2])
                    while awaiting_rate:
                        awaiting_rate.pop()["LearningRate"] = rate
    if not any(log):
        hint = "Training logs to standard error, so save it with 2> train.log, and set `display` in the solver."
        raise CaffeError("this has no lines such as 'Iteration 100, loss = 0.3'.", where=path, hint=hint)
    if not any(row[TEST_NET_COLUMN] for row in log.test):
        for row in log.test:
            del row[TEST_NET_COLUMN]
    return log


def write_csv(path: PathLike, rows: Sequence[Row], delimiter: str = ",") -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe before it."""
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise CaffeError(f"the delimiter must be one character, and no quote or line end, but is {delimiter!r}.")
    names = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.DictWriter(text, names, delimiter=delimiter)
    writer.writerow({name: f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name for name in names})
    writer.writerows(rows)
    write_file(path, text.getvalue().encode("utf-8", "surrogateescape"))
