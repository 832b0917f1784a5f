"""Run by a Python that has pycaffe: plays each script from standard input, and writes back what it read."""

import pickle
import sys

import numpy as np


class Pickler(pickle.Pickler):
    """Sends arrays as bytes, since numpy 1 cannot read numpy 2's pickles."""

    def persistent_id(self, value):
        if isinstance(value, (np.ndarray, np.generic)):
            return value.tobytes(), value.dtype.str, value.shape
        return None


class Unpickler(pickle.Unpickler):
    def persistent_load(self, parts):
        content, dtype, shape = parts
        return np.frombuffer(content, dtype).reshape(shape)


def send(message, stream):
    Pickler(stream, protocol=4).dump(message)
    stream.flush()


def receive(stream):
    return Unpickler(stream).load()


def main():
    from player import Player

    import caffe

    while sys.stdin.buffer.peek():
        send(Player(caffe, takes_options=False).play(receive(sys.stdin.buffer)), sys.stdout.buffer)


if __name__ == "__main__":
    main()
