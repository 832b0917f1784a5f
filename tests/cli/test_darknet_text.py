"""The `rnn` command."""

import io
from pathlib import Path

import pytest

from pycaffe_lite.cli import main

CFG = """[net] inputs=128 batch=8 subdivisions=2 time_steps=8 adam=1 learning_rate=.02 max_batches={}
{} output=24 [connected] output=128 activation=linear [softmax] [cost] type=sse"""
TRAINED = "a.cfg", "backup/a_final.weights"
TEXT = "abacad"  # what follows an a depends on what came before it


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text(TEXT * 9)


def train(section, iterations, *words, status=0):
    Path("a.cfg").write_text("\n".join(CFG.format(iterations, section).split()))
    assert main(["rnn", "train", "a.cfg", "-file", "text", *words]) == status


@pytest.mark.parametrize(
    "section", ["[rnn] activation=tanh", "[gru] tanh=1", "[lstm]", "[crnn] size=1 hidden=24 activation=tanh"]
)
def test_a_net_learns_a_text_that_needs_memory(section, capsys, monkeypatch):
    train(section, 120)
    assert main(["rnn", "generate", *TRAINED, "-seed", "bac", "-len", "15", "-temp", ".2"]) == 0
    assert capsys.readouterr().out == (TEXT * 4)[1:19] + "\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode() * 3)))
    assert main(["rnn", "valid", *TRAINED, "-seed", "cad"]) == 0
    count, _, perplexity, *_ = capsys.readouterr().out.split()
    assert count == "17" and 1 <= float(perplexity) < 1.2  # it is 1.7 with no memory


def test_a_resumed_run_goes_on_with_its_state_and_its_places_in_the_text():
    final, section = Path("backup/a_final.weights"), "[lstm] batch_normalize=1"
    train(section, 9)
    unbroken = final.read_bytes()
    train(section, 4)
    train(section, 9, "backup/a_last.weights")
    assert final.read_bytes() == unbroken


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [("café", [], "takes 0 to 127"), ("1 2 x", ["-tokenized"], "whole numbers"), ("3 -1", ["-tokenized"], "from -1"),
     ("", [], "too short")],
)  # fmt: skip
def test_a_text_that_the_net_cannot_read_is_refused(capsys, text, words, message):
    Path("text").write_text(text, encoding="utf-8")
    train("[gru]", 1, *words, status=1)
    assert message in capsys.readouterr().err


def test_tokens_are_written_as_their_file_has_them(capsysbinary):
    train("[gru]", 1)
    word = b"caf\xe9\x0c!"  # Latin-1, with a form feed
    Path("tokens").write_bytes((word + b"\n") * 128)
    assert main(["rnn", "generate", *TRAINED, "-seed", "a", "-len", "2", "-tokens", "tokens"]) == 0
    assert capsysbinary.readouterr().out == (word + b" ") * 3 + b"\n"
