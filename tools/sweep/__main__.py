"""usage: python -m tools.sweep [PART | DIR] ...

Runs the named parts, or all of them, and times the models under each DIR. Ends with the worst gaps.
"""

import functools
import sys
import tempfile
from pathlib import Path

from pycaffe_lite.support.log import logger
from tools.sweep import files, models, running, sources
from tools.sweep.common import Row

PARTS = {
    part.__name__: part
    for part in (
        files.start_up, files.formats, sources.caffe_sources, sources.darknet_source, sources.databases,
        running.passes, running.pictures, running.boxes,
    )
}  # fmt: skip


def show(row: Row) -> None:
    times = f"{1e3 * row.ours:9.2f} ms, against {1e3 * row.theirs:9.2f}"
    print(f"{row.ours / row.theirs:6.2f}x {times}  {row.job}; {row.reference}", flush=True)


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in PARTS and not Path(name).is_dir()]:
        sys.exit(f"{unknown[0]!r} is neither a folder nor one of {', '.join(PARTS)}.")
    logger.setLevel("ERROR")
    rows = []
    for name in names or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for row in PARTS.get(name, functools.partial(models.models, root=Path(name)))(Path(folder)):
                show(row)
                rows.append(row)
    print("\nThe worst gaps of over a millisecond:")
    for row in sorted((row for row in rows if row.ours - row.theirs > 1e-3), key=lambda row: row.theirs / row.ours)[
        :10
    ]:
        show(row)


main(sys.argv[1:])
