"""Operators that read, write or find values by index."""

import numpy as np

from pycaffe_lite.onnx.operators.builder import END, Builder, reads
from pycaffe_lite.onnx.operators.operation import Operand, Operation

MOST_CUTS = 64  # constant indices in more runs than this are left to a Gather layer, which other formats lack
SCATTER_OPERATIONS = {"none": "REPLACE", "add": "ADD", "mul": "MUL", "max": "MAX", "min": "MIN"}


@reads("Gather")
def gather(s: Builder, op: Operation, x: Operand, indices: Operand) -> str:
    shape = s.shape(x)
    axis = op.axis(len(shape), 0)
    if not isinstance(indices, str) and indices.size:
        places = indices.ravel()
        is_inside = -shape[axis] <= places.min() and places.max() < shape[axis]
        op.require(is_inside, f"its indices must be from {-shape[axis]} to {shape[axis] - 1}.")
        runs = np.split(places, np.flatnonzero((np.diff(places) != 1) | (places[1:] == 0)) + 1)
        if len(runs) <= MOST_CUTS:
            parts = [s.cut(x, axis, int(run[0]), int(run[-1]) + 1 or END) for run in runs]
            return s.reshape(s.concat(parts, axis), shape[:axis] + indices.shape + shape[axis + 1 :])
    if not isinstance(x, str) and x.ndim == 2 and axis == 0 and not op.gives_integers:  # a table of vectors learns
        x = s.add("Parameter", arrays=[x], parameter={"shape": {"dim": x.shape}})
    return s.add("Gather", x, indices, gather={"axis": axis})


@reads("GatherElements")
def gather_elements(s: Builder, op: Operation, x: Operand, indices: Operand) -> str:
    return s.add("Gather", x, indices, gather={"indexing": "ELEMENTS", "axis": op.get("axis", 0)})


@reads("GatherND")
def gather_tuples(s: Builder, op: Operation, x: Operand, indices: Operand) -> str:
    return s.add("Gather", x, indices, gather={"indexing": "TUPLES", "axis": op.get("batch_dims", 0)})


@reads("ScatterND", "ScatterElements", "Scatter")
def scatter(s: Builder, op: Operation, *operands: Operand) -> str:
    settings = {"indexing": "TUPLES" if op.type == "ScatterND" else "ELEMENTS", "axis": op.get("axis", 0)}
    return s.add(
        "Scatter", *operands, scatter=settings | {"operation": op.choice("reduction", "none", SCATTER_OPERATIONS)}
    )


@reads("TopK")
def top_k(s: Builder, op: Operation, x: Operand, k: Operand | None = None) -> list[str]:
    settings = {"k": op.numbers("k", k)[0], "axis": op.get("axis", -1), "smallest": not op.get("largest", 1)}
    return s.add("TopK", x, tops=2, top_k=settings)


@reads("NonMaxSuppression")
def suppression(s: Builder, op: Operation, boxes: Operand, scores: Operand, *operands: Operand | None) -> str:
    most, overlap, floor = (*operands, None, None, None)[:3]
    settings = {
        "top_k": int(np.clip(op.number("max_output_boxes_per_class", most, 0), 0, np.iinfo(np.int32).max)),
        "iou_threshold": op.number("iou_threshold", overlap, 0),
        "score_threshold": None if floor is None else op.number("score_threshold", floor, 0),
        "center_size": bool(op.get("center_point_box")),
    }
    y = s.add("NonMaxSuppression", boxes, scores, non_max_suppression=settings)
    s.has_lists, s.shapes[y] = True, (s.shapes[y][0] + s.extra_rows, 3)
    return y
