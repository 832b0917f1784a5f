"""A training run's chart.png: the loss in blue, and the tests' scores in red. It needs only Pillow."""

import io
import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pycaffe_lite.solvers.training_log import FIXED_COLUMNS, TrainingLog

WIDTH, HEIGHT = 1000, 700
LEFT, TOP, RIGHT, BOTTOM = 80, 60, WIDTH - 70, HEIGHT - 60
DIVISIONS = 10
LOSS_RANGE = 1e-30, 1e30  # of what the axis follows
BLUE, RED, GRID = "#1f5fbf", "#d02020", "#dddddd"
LABEL_GAP = 45  # pixels between the scores that are written out

Curve = list[tuple[float, float]]


class _Axes(NamedTuple):
    iterations: int
    most: float

    def place(self, iteration: float, value: float) -> tuple[float, float]:
        """A value that is out of range lies on the edge."""
        x, y = min(1, max(0, iteration / self.iterations)), min(1, max(0, value / self.most))
        return LEFT + x * (RIGHT - LEFT), BOTTOM - y * (BOTTOM - TOP)


def _latest(points: Curve) -> Curve:
    """A run that went back to an earlier snapshot has left some points behind."""
    kept: Curve = []
    for point in points:
        while kept and kept[-1][0] >= point[0]:
            kept.pop()
        kept.append(point)
    return kept


def _loss_limit(losses: Curve) -> float:
    """A round number above all but the first few, which can be a thousand times the rest."""
    sizes = np.clip([loss for _, loss in losses if loss > 0], *LOSS_RANGE)
    usual = 1.5 * float(np.quantile(sizes, 0.8)) if len(sizes) else 1
    unit = 10 ** math.floor(math.log10(usual))
    return unit * next(step for step in (1, 2, 3, 5, 10) if step * unit >= usual)


def draw_chart(log: TrainingLog, title: str, iterations: int, most_loss: float = 0) -> bytes:
    """As a PNG file. The loss's axis ends at `most_loss`, if that is given."""
    losses = _latest([(i, loss) for i, loss in log.losses if math.isfinite(loss)])
    name = next((key for row in log.test[-1:] for key in row if key not in FIXED_COLUMNS), "")
    scores = _latest([(row["NumIters"], row[name]) for row in log.test if name in row])
    loss_axes = _Axes(iterations, most_loss if most_loss > 0 else _loss_limit(losses))

    page = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(page)
    pen.font = ImageFont.load_default(15)
    _draw_grid(pen, loss_axes, has_scores=bool(scores))
    pen.text((WIDTH / 2, TOP / 2), title, "black", anchor="mm")
    if losses:
        pen.line([loss_axes.place(*point) for point in losses], BLUE, 2, "curve")
        pen.text((LEFT, TOP / 2), f"loss {losses[-1][1]:.4g}", BLUE, anchor="lm")
    if scores:
        _draw_scores(pen, _Axes(iterations, 1), scores)
        best = max(score for _, score in scores)
        pen.text((RIGHT, TOP / 2), f"{name} {scores[-1][1]:.1%}, best {best:.1%}", RED, anchor="rm")
    page.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def _draw_grid(pen: ImageDraw.ImageDraw, axes: _Axes, has_scores: bool) -> None:
    for share in np.linspace(0, 1, DIVISIONS + 1):
        iteration, loss = round(share * axes.iterations), share * axes.most
        x, y = axes.place(iteration, loss)
        pen.line([(x, TOP), (x, BOTTOM)], GRID)
        pen.line([(LEFT, y), (RIGHT, y)], GRID)
        pen.text((x, BOTTOM + 8), str(iteration), "black", anchor="mt")
        pen.text((LEFT - 8, y), f"{loss:.4g}", BLUE, anchor="rm")
        if has_scores:
            pen.text((RIGHT + 8, y), f"{share:.0%}", RED, anchor="lm")
    pen.rectangle((LEFT, TOP, RIGHT, BOTTOM), outline="black")
    pen.text((WIDTH / 2, HEIGHT - 20), "Iteration", "black", anchor="mm")


def _draw_scores(pen: ImageDraw.ImageDraw, axes: _Axes, scores: Curve) -> None:
    places, last_label = [axes.place(*point) for point in scores], -math.inf
    pen.line(places, RED, 2, "curve")
    for (x, y), (_, score) in zip(places, scores):
        if x - last_label >= LABEL_GAP:
            pen.ellipse((x - 3, y - 3, x + 3, y + 3), RED)
            pen.text((x - 2, y - 6), f"{score:.0%}", RED, anchor="rb")
            last_label = x
