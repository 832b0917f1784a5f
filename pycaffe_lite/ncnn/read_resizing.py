"""Reading ncnn's layers that pool, resize or reduce."""

from pycaffe_lite.ncnn.codes import MOST_EXACT_REPEATS, REDUCTIONS
from pycaffe_lite.ncnn.graph import SEVERAL, Fields, Graph, reads, reshaped
from pycaffe_lite.ncnn.param import UNSET, Line
from pycaffe_lite.proto import caffe_pb2

L2_NORM = 8  # among Reduction's operations


@reads("Pooling", [*range(9), 11, 12, 13, 14, 15, 18])
def pooling(graph: Graph, line: Line) -> None:
    method, mode = line.choice(0, ["MAX", "AVE"]), line.choice(5, range(4))
    graph.require_axes(3)
    if line.whole(4):
        pooled = graph.step("Pooling", line.inputs, pooling_param={"pool": method, "global_pooling": True})
        graph.finish("Flatten", pooled)
        return
    if line.whole(7):
        height, width = (0 if size == UNSET else size for size in line.height_and_width(18, 8, 0))
        graph.same("AdaptivePooling", adaptive_pooling_param={"pool": method, "height": height, "width": width})
        return
    kernel, stride = line.height_and_width(11, 1, 0), line.height_and_width(12, 2, 1)
    before = line.height_and_width(13, 3, 0)
    after = [line.whole(15, before[0]), line.whole(14, before[1])]
    settings: Fields = dict(zip(["kernel_h", "kernel_w", "stride_h", "stride_w"], kernel + stride), pool=method)
    # Our own fields are set only where Caffe's rules could give something else.
    if mode > 1:
        settings["same_pad"] = caffe_pb2.SAME_END if mode == 2 else caffe_pb2.SAME_START
    else:
        settings |= {"pad_h": before[0], "pad_w": before[1], "pad_end": after if after != before else []}
        settings["round_mode"] = "FLOOR" if mode else "CEIL"
        reaches = [max(pad, end if mode else end + step - 1) for step, pad, end in zip(stride, before, after)]
        if reaches[0] >= kernel[0] or reaches[1] >= kernel[1]:
            settings["keep_last_window"] = True
    if method == "AVE" and mode < 2 and not line.whole(6) and any(before + after):
        settings["divisor"] = "IMAGE"
    elif method == "AVE" and not mode and line.whole(6) and max(stride) > 1:
        settings["divisor"] = "KERNEL"
    graph.same("Pooling", pooling_param=settings)


@reads("Reduction", range(6))
def reduction(graph: Graph, line: Line) -> None:
    line.require(line.whole(5) or not line.wholes(3), "its axes come from an old converter.", "Convert the model anew.")
    rank, keeps, coeff, is_l2 = len(graph.shape()), bool(line.whole(4)), line.real(2, 1), line.whole(0) == L2_NORM
    axes = sorted({graph.axis(axis) for axis in (range(rank) if line.whole(1, 1) else line.wholes(3) or range(rank))})
    operation = line.choice(0, [*REDUCTIONS, "ASUM", "SUMSQ"])  # the last two are the L1 and L2 norms
    settings = {"operation": operation, "axis": axes, "coeff": 1 if is_l2 else coeff, "keep_dims": keeps}
    if keeps and (operation, axes, coeff, rank) == ("MEAN", [2, 3], 1, 3):
        graph.same("Pooling", pooling_param={"pool": "AVE", "global_pooling": True})
    elif keeps or len(axes) < rank:
        graph.same("Reduce", reduce_param=settings)
    else:
        graph.finish("Reshape", graph.step("Reduce", line.inputs, reduce_param=settings), **reshaped(1))
    if is_l2:
        graph.then("Power", power_param={"power": 0.5})
        graph.then("Power", power_param={"scale": coeff})


@reads("Interp", [*range(7), 9], inputs=SEVERAL)
def interp(graph: Graph, line: Line) -> None:
    graph.require_axes(1, 2, 3)
    method, (x, *others), rank = line.choice(0, [None, "NEAREST", "LINEAR", "CUBIC"]), line.inputs, len(graph.shape())
    scales, size = [line.real(1, 1), line.real(2, 1)], [line.whole(3), line.whole(4)]
    expressions = line.expressions(9)[::-1] or (["1h", "1w"] if others else [])
    if len(expressions) == 1:
        expressions.insert(0, "0h")
    is_scaled = not (expressions or all(size))
    is_mixed = is_scaled and any(length and scale % 1 for length, scale in zip(size, scales))
    line.require(not is_mixed, "a size for one side only, beside a fractional scale, is not supported.")
    if rank == 1:  # each value is spread over a plane
        x, method = graph.step("Reshape", x, **reshaped(0, 1, 1)), "NEAREST"
    elif rank == 2:  # each row is resized by itself
        x, scales[0], size[0] = graph.step("Reshape", x, **reshaped(1, count=0)), 1, 0
        expressions[:1] = ["0h"] if expressions else []
    grid = "ASYMMETRIC" if method == "NEAREST" else "ALIGNED" if line.whole(6) else "HALF_PIXEL"
    settings: Fields = {"method": method, "grid": grid, "exact_scale": is_scaled, "float_step": True}
    add = graph.step if rank == 2 else graph.finish
    if expressions == ["1h", "1w"] and len(others) == 1 and len(graph.shape(others[0])) == 3:
        y = add("Resample", [x, *others], resample_param=settings)
    elif expressions:
        line.require(rank > 1 or not line.expressions(9), "an expression for an input of one axis is not supported.")
        y = add("DynamicResample", [x, *others], resample_param=settings, dynamic_param={"size": expressions})
    elif not is_scaled:
        y = add("Resample", x, resample_param=settings | {"height": size[0], "width": size[1]})
    elif method == "NEAREST" and scales[0] == scales[1] and scales[0] in range(1, MOST_EXACT_REPEATS + 1):
        y = add("Upsample", x, upsample_param={"scale": int(scales[0])})
    else:
        y = add("Resample", x, resample_param=settings | {"scale_h": scales[0], "scale_w": scales[1]})
    if rank == 2:
        graph.finish("Reshape", y, **reshaped(count=1))
