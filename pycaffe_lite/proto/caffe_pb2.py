"""The messages of proto/caffe.proto, built from its compiled form (see tools/generate_schema.py).

protoc's Python output is tied to one range of protobuf versions, and clashes with any other caffe.proto in the
process. A descriptor set, loaded into a pool of our own, has neither fault.
"""

from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.internal import builder

_compiled = descriptor_pb2.FileDescriptorSet.FromString(Path(__file__).with_name("caffe.binpb").read_bytes())
DESCRIPTOR = descriptor_pool.DescriptorPool().AddSerializedFile(_compiled.file[0].SerializeToString())
builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())
