"""ONNX files: quantised, with weights beside them, or of one operator with random operands and attributes."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

import pycaffe_lite as caffe
from pycaffe_lite.onnx.operators.builder import READERS
from pycaffe_lite.onnx.writer import write_onnx
from tools.fuzz.cases import PIXELS, generator, reader
from tools.fuzz.models import CLASSIFIER, trained
from tools.fuzz.mutation import FRACTIONS, NUMBERS

TYPES = {
    "float": np.float32,
    "int64": np.int64,
    "int32": np.int32,
    "uint8": np.uint8,
    "int8": np.int8,
    "bool": bool,
}


def write_quantised() -> None:
    write_onnx(caffe.quantize(trained(CLASSIFIER), PIXELS / 255, tolerance=9), "a.onnx")


def write_with_external_data() -> None:
    model = write_onnx(trained(CLASSIFIER), "a.onnx")
    onnx.save(model, "a.onnx", save_as_external_data=True, location="a.bin", size_threshold=0)


def random_attributes(schema: onnx.defs.OpSchema, rng: random.Random) -> list[onnx.AttributeProto]:
    attributes = []
    for name, wanted in sorted(schema.attributes.items()):
        numbers = rng.choice([NUMBERS, [0, 1, 2]])
        values = {
            "INT": rng.choice(numbers),
            "INTS": rng.choices(numbers, k=rng.choice([1, 2, 2, 4])),
            "FLOAT": float(rng.choice(FRACTIONS)),
            "STRING": rng.choice(["linear", "reflect", "SAME_UPPER", "align_corners", "bidirectional", "add"]),
        }
        if wanted.type.name in values and rng.random() < (0.95 if wanted.required else 0.25):
            attributes.append(helper.make_attribute(name, values[wanted.type.name]))
    return attributes


def random_operator(rng: random.Random) -> caffe.Net:
    kind, opset = rng.choice(sorted(filter(onnx.defs.has, READERS))), rng.choice([9, 11, 13, 18, 21])
    while not onnx.defs.has(kind, opset):
        opset += 1
    schema, first = onnx.defs.get_schema(kind, opset), rng.choices([1, 2, 2, 3, 4], k=rng.choice([0, 1, 2, 3, 4, 4]))
    count = rng.randint(schema.min_input, min(schema.max_input, len(schema.inputs) + 1))
    inputs, constants = [], []
    for i in range(count):
        allowed = schema.inputs[min(i, len(schema.inputs) - 1)].types
        dtype = np.dtype(next((each for name, each in TYPES.items() if f"tensor({name})" in allowed), np.float32))
        shape = rng.choice([first, first, [], [], [0], [1], [2], [len(first)], first[1:2], first[::-1]]) if i else first
        if rng.random() < (0.2 if i else 0.9):
            inputs.append(helper.make_tensor_value_info(f"x{i}", helper.np_dtype_to_tensor_dtype(dtype), shape))
        else:
            values = rng.choices(rng.choice([[1], [0, 1, 2], FRACTIONS, NUMBERS]), k=int(np.prod(shape)))
            constants.append(numpy_helper.from_array(np.reshape(values, shape).astype(dtype), f"x{i}"))
    outputs = [f"y{i}" for i in range(rng.randint(schema.min_output, min(schema.max_output, 3)))] or ["y"]
    node = helper.make_node(kind, [f"x{i}" for i in range(count)], outputs)
    node.attribute.extend(random_attributes(schema, rng))
    graph = helper.make_graph([node], "a", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), "a.onnx")
    net = caffe.load("a.onnx")
    for name in net.inputs:
        net.blobs[name].data.flat = rng.choices(rng.choice([[0, 1], FRACTIONS, NUMBERS]), k=7)
    net.forward()
    return net


TARGETS = {
    "onnx-quantised": reader(write_quantised, ["a.onnx"], lambda: caffe.load("a.onnx").forward()),
    "onnx-external": reader(write_with_external_data, ["a.onnx", "a.bin"], lambda: caffe.load("a.onnx").forward()),
    "onnx-operators": generator(random_operator),
}
