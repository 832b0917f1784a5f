"""Compiles proto/caffe.proto into the descriptor set that the package loads, and the stubs that type checkers read.

Needs grpcio-tools, of any version.
"""

import sys
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent


def compile_schema(folder: Path) -> None:
    outputs = f"--descriptor_set_out={folder / 'caffe.binpb'}", f"--pyi_out={folder}"
    if protoc.main(["protoc", f"--proto_path={ROOT / 'proto'}", *outputs, "caffe.proto"]):
        sys.exit("proto/caffe.proto does not compile.")


if __name__ == "__main__":
    compile_schema(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "pycaffe_lite" / "proto")
