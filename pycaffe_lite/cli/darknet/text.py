"""The actions of `rnn`: training on a text, writing more of it, and scoring one."""

import argparse
import itertools
import math
import os
import sys

import numpy as np

from pycaffe_lite.cli.darknet.arguments import trained_weights
from pycaffe_lite.cli.darknet.projects import model_of
from pycaffe_lite.cli.darknet.training import start_from_weights, train
from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.solver import DarknetSolver
from pycaffe_lite.darknet.text import TextBatches, TextReader, check_predicts_symbols, read_symbols, symbol_count
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.files import open_input
from pycaffe_lite.formats.text import read_text

LEAST_CHANCE = 1e-4  # a symbol that is less likely is never drawn


def _model(args: argparse.Namespace) -> Builder:
    model = model_of(args)
    check_predicts_symbols(model)
    return model


def train_on_text(args: argparse.Namespace) -> None:
    count = symbol_count(_model(args))
    with open_input(args.file) as file:
        symbols = read_symbols(file.read(), count, args.file, args.tokenized)
    if len(symbols) < 2:
        raise CaffeError("this text is too short to train on.", where=args.file)
    model = model_of(args, training=True)
    solver = DarknetSolver(model, TextBatches(symbols, model), args.backup, (args.srand or 1) % 2**63)
    start_from_weights(solver, args)
    train(solver, args)


def _primed(args: argparse.Namespace, model: Builder) -> tuple[TextReader, np.ndarray, np.ndarray]:
    """A reader that has read `-seed`, that text's symbols, and the chances of the next."""
    reader = TextReader(model, trained_weights(args))
    seed = read_symbols(os.fsencode(args.seed), reader.count, "-seed")
    for symbol in seed if len(seed) else [0]:
        chances = reader.chances_after(symbol)
    return reader, seed, chances


def generate(args: argparse.Namespace) -> None:
    model, rng = _model(args), np.random.default_rng(args.srand)
    if args.tokens:
        lines = read_text(args.tokens).removesuffix("\n").split("\n")
        words = [f"{word} ".encode(errors="surrogateescape") for word in lines]
    else:
        words = [bytes([value]) for value in range(256)]
    if len(words) < symbol_count(model):
        message = f"the net has {symbol_count(model)} symbols, and there are names for {len(words)}."
        raise CaffeError(message, hint="Give -tokens a file with a line for each.")
    reader, seed, chances = _primed(args, model)
    power = model.sections[max(model.shapes)].real("temperature", 1) / args.temp  # -temp replaces the cfg's
    sys.stdout.buffer.write(b"".join(words[symbol] for symbol in seed))
    for _ in range(args.len):
        weights = (chances / chances.max()) ** power
        weights[weights < min(1, LEAST_CHANCE * weights.sum())] = 0
        symbol = rng.choice(reader.count, p=weights / weights.sum())
        sys.stdout.buffer.write(words[symbol])
        chances = reader.chances_after(symbol)
    print()


def print_perplexity(args: argparse.Namespace) -> None:
    """Of standard input, from its second symbol on."""
    reader, *_ = _primed(args, _model(args))
    text = read_symbols(sys.stdin.buffer.read(), reader.count, "standard input")
    if len(text) < 2:
        raise CaffeError("`valid` needs a text on standard input.")
    surprise = -sum(math.log(max(1e-38, reader.chances_after(a)[b])) for a, b in itertools.pairwise(text))
    count, words = len(text) - 1, 1 + np.isin(text[1:], list(b" \n\t")).sum()
    with np.errstate(over="ignore"):
        print(f"{count} Perplexity: {np.exp(surprise / count):.4f}    Word Perplexity: {np.exp(surprise / words):.4f}")
