import ast
import pickle
import subprocess
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2

from pycaffe_lite.proto import caffe_pb2

ROOT = Path(__file__).parents[2]


def test_the_committed_schema_is_the_proto_file(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/generate_schema.py", tmp_path], check=True)
    fresh, committed = (
        descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes())
        for path in (tmp_path / "caffe.binpb", Path(caffe_pb2.__file__).with_name("caffe.binpb"))
    )
    assert fresh == committed, "run tools/generate_schema.py"


def test_the_stubs_have_every_field():
    stubs = ast.parse(Path(caffe_pb2.__file__).with_suffix(".pyi").read_text())
    classes = {node.name: node.body for node in stubs.body if isinstance(node, ast.ClassDef)}
    for name, message in caffe_pb2.DESCRIPTOR.message_types_by_name.items():
        declared = {node.target.id for node in classes[name] if isinstance(node, ast.AnnAssign)}
        assert declared >= set(message.fields_by_name), "run tools/generate_schema.py"


def test_messages_pickle():
    net = caffe_pb2.NetParameter(name="n", layer=[{"name": "a", "phase": caffe_pb2.TEST}])
    assert pickle.loads(pickle.dumps(net)) == net


def test_it_imports_beside_another_caffe_proto():
    script = """
from google.protobuf import descriptor_pb2, descriptor_pool
other = descriptor_pb2.FileDescriptorProto(name="caffe.proto", package="caffe", message_type=[{"name": "Datum"}])
descriptor_pool.Default().Add(other)
from pycaffe_lite.proto import caffe_pb2
assert caffe_pb2.Datum(label=3).SerializeToString() == b"\\x28\\x03"
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
