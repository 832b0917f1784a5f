"""What the check scripts share: running comparisons, and the last line."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from pycaffe_lite.support.log import logger

Errors = Iterator[tuple[str, float, float]]  # a name, an error, and the most that is allowed


def run_checks(checks: Iterable[Callable[[Path], Errors]], usage: str | None) -> NoReturn:
    if len(sys.argv) != 2:
        sys.exit(usage)
    logger.setLevel("WARNING")
    passed = []
    for check in checks:
        for name, error, allowed in check(Path(sys.argv[1])):
            passed.append(bool(error <= allowed))
            if not passed[-1]:
                print(f"FAIL {name}: off by {error:.3g}, and {allowed:g} is allowed", flush=True)
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    sys.exit(not all(passed))
