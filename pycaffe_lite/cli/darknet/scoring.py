"""The actions that go through the `valid` list."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pycaffe_lite.cli.darknet.arguments import threshold, trained_weights
from pycaffe_lite.cli.darknet.projects import Classifier, Detector, box_rows
from pycaffe_lite.darknet.files import class_of
from pycaffe_lite.darknet.inference import BoxFinder
from pycaffe_lite.darknet.scoring import SCORING_THRESHOLD, Ranking, judged, truth_overlaps
from pycaffe_lite.darknet.submissions import FORMS, Boxes
from pycaffe_lite.data.imageset import with_progress
from pycaffe_lite.data.yolo_labels import read_boxes
from pycaffe_lite.formats.atomic import check_writable, write_lines
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.tensor import Shape

# Darknet's, for `valid` and `recall`.
LEAST_SCORE, SUBMISSION_NMS, PROPOSAL_NMS, PROPOSAL_HIT = 0.001, 0.6, 0.4, 0.5


class DetectorTest:
    """Reads a list's labels, to score one set of weights after another. Ranks share the pictures."""

    def __init__(self, project: Detector, key: str = "valid") -> None:
        self.project, self.pictures, classes = project, project.data.pictures(key), len(project.names)
        self.truths = read_boxes(self.pictures, classes)
        self.difficult = project.data.difficult(len(self.pictures), classes)

    def ranking(self, weights: PathLike) -> Ranking:
        own, least_iou = range(ranks.rank, len(self.pictures), ranks.size), self.project.args.iou_thresh
        parts = [np.empty((0, 4))]
        results = self.project.predictor(weights, SCORING_THRESHOLD).stream([self.pictures[i] for i in own])
        for number, result in zip(own, results):
            difficult = self.difficult[number] if self.difficult else None
            rows = judged(box_rows(result), self.truths[number], least_iou, difficult)
            parts.append(np.column_stack([rows, np.full(len(rows), number)]))
        rows = np.concatenate(ranks.gather("scoring", np.concatenate(parts)))
        return Ranking(rows[np.argsort(rows[:, 3], kind="stable"), :3], np.concatenate(self.truths)[:, 4])

    def mean_precision(self, weights: PathLike) -> float:
        project = self.project
        return float(self.ranking(weights).average_precisions(len(project.names), project.args.points).mean())


def print_map(args: argparse.Namespace) -> None:
    """Scripts parse these lines, so all but the last are spaced as AlexeyAB's are."""
    project, least = Detector(args), threshold(args)
    ranking = DetectorTest(project).ranking(trained_weights(args))
    precisions, total = ranking.average_precisions(len(project.names), args.points), ranking.counts(least)
    print(f" detections_count = {len(ranking.rows)}, unique_truth_count = {len(ranking.labels)}  ")
    for label, (name, precision, part) in enumerate(zip(project.names, precisions, ranking.by_class(len(precisions)))):
        hits, false_alarms, *_ = part.counts(least)
        print(f"class_id = {label}, name = {name}, ap = {precision:.2%}   \t (TP = {hits}, FP = {false_alarms}) ")
    start, mean, title = f" for conf_thresh = {least:.2f},", precisions.mean(), f"mAP@{args.iou_thresh:.2f}"
    print(f"\n{start} precision = {total.precision:.2f}, recall = {total.recall:.2f}, F1-score = {total.f1:.2f} ")
    counts = f"TP = {total.hits}, FP = {total.false_alarms}, FN = {total.misses}"
    print(f"{start} {counts}, average IoU = {100 * total.mean_iou:.2f} % ")
    rule = f"{args.points} Recall-points" if args.points else "Area-Under-Curve for each unique Recall"
    print(f"\n IoU threshold = {100 * args.iou_thresh:2.0f} %, used {rule} ")
    print(f" mean average precision ({title}) = {mean:f}, or {100 * mean:.2f} % ")
    print(f"{title} = {mean:.4f}")


def _passes(project: Detector, pictures: list[Path]) -> Iterator[tuple[BoxFinder, Shape]]:
    """For actions with their own rules of suppression. After each pass: the heads' reader, and the picture's size."""
    predictor = project.predictor(trained_weights(project.args), threshold=1)
    finder = BoxFinder(project.model, predictor.net, project.args.letter_box)
    return ((finder, result.size) for result in predictor.stream(pictures))


def print_recall(args: argparse.Namespace) -> None:
    """Running totals of the objects that any box covers, whatever its class. Darknet prints them as errors too."""
    project = Detector(args)
    pictures = project.data.pictures("valid")
    truths = read_boxes(pictures, len(project.names))
    found = objects = proposals = overlap = 0
    for number, (finder, size) in enumerate(_passes(project, pictures)):
        corners = finder.proposals(size, LEAST_SCORE, PROPOSAL_NMS)
        best = truth_overlaps(corners, truths[number]).max(0, initial=0)
        found, objects = found + (best > PROPOSAL_HIT).sum(), objects + len(best)
        proposals, overlap = proposals + len(corners), overlap + best.sum()
        shares = f"IOU: {overlap / max(1, objects):.2%}\tRecall:{found / max(1, objects):.2%}"
        print(f"{number:5} {found:5} {objects:5}\tRPs/Img: {proposals / (number + 1):.2f}\t{shares}", file=sys.stderr)


def write_submission(args: argparse.Namespace) -> None:
    project = Detector(args)
    data = project.data
    data.options.require("map" not in data.options, "a map of classes is not supported.", "map")
    form, folder = FORMS[data.options.choice("eval", "voc", list(FORMS))], data.output_folder("results")
    pictures = data.pictures("valid")
    passes = with_progress(_passes(project, pictures), len(pictures))
    check_writable(folder)
    found = [
        Boxes(path, size, finder.find(size, LEAST_SCORE, most_iou=SUBMISSION_NMS, by_pixels=True))
        for path, (finder, size) in zip(pictures, passes)
    ]
    files = form(found, project.names, str(args.out or ""))
    for name, lines in files.items():
        check_writable((folder / name).parent)
        write_lines(folder / name, lines, keep_old=True)
    logger.info(f"Wrote {folder / min(files)}" + (f" and {len(files) - 1} more files" if len(files) > 1 else ""))


class ClassifierTest:
    """As DetectorTest."""

    def __init__(self, project: Classifier) -> None:
        self.project, self.pictures = project, project.data.pictures("valid")
        self.labels = np.array([class_of(picture, project.names) for picture in self.pictures])

    def accuracies(self, weights: PathLike, top: int) -> np.ndarray:
        """Top-1, top-2 and so on to `top`."""
        own, hits = slice(ranks.rank, None, ranks.size), np.zeros(top)
        for label, result in zip(self.labels[own], self.project.predictor(weights, top).stream(self.pictures[own])):
            hits[result.classes == label] += 1
        return np.sum(ranks.gather("scoring", hits), 0).cumsum() / len(self.pictures)


def print_accuracy(args: argparse.Namespace) -> None:
    project = Classifier(args)
    top = project.data.options.size("top", 1)
    accuracies = ClassifierTest(project).accuracies(trained_weights(args), min(top, len(project.names)))
    print(", ".join(f"top {count}: {accuracies[:count][-1]:.4f}" for count in sorted({1, top})))
