"""`pycaffe-lite detector`, `classifier` and `partial`, which take Darknet's command lines."""

import argparse
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pycaffe_lite.cli import options
from pycaffe_lite.cli.pictures import encoded_plot
from pycaffe_lite.cli.running import run_solver
from pycaffe_lite.darknet.batches import ClassificationBatches, DetectionBatches
from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.checkpoints import weights_file
from pycaffe_lite.darknet.files import DataFile, class_of, read_boxes
from pycaffe_lite.darknet.inference import BoxFinder, head_sections, run_pictures
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.nets import build_net
from pycaffe_lite.darknet.solver import DarknetSolver
from pycaffe_lite.darknet.weights import cut_weights, read_weights
from pycaffe_lite.data import images
from pycaffe_lite.data.batches import BatchSource
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.net import Net
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger
from pycaffe_lite.vision.predictor import Predictor

EPOCHS_BETWEEN_MAPS = 4
LEAST_MAP_INTERVAL = 100  # iterations
PREDICTIONS = Path("predictions.jpg")


def _common_arguments(parser: argparse.ArgumentParser, actions: list[str]) -> None:
    parser.add_argument("action", choices=actions)
    parser.add_argument("data", metavar="DATA", help="the .data file")
    parser.add_argument("cfg", metavar="CFG", help="the .cfg file")
    parser.add_argument("weights", metavar="WEIGHTS", nargs="?", help="the weights to use, or to train on from")
    parser.add_argument(
        "--clear", action="store_true", help="train: count iterations from 0, and allow WEIGHTS for other classes"
    )
    parser.add_argument("--seed", type=options.positive, default=1, help="train: for the random start and the batches")
    parser.add_argument("--pjreddie", action="store_true", help="follow pjreddie's Darknet where AlexeyAB's differs")
    parser.add_argument("--dont_show", action="store_true", help="accepted: no window is ever opened")
    parser.set_defaults(sigint_effect="stop", sighup_effect="snapshot")
    options.add_gpu_option(parser, several=True)


def detector_arguments(parser: argparse.ArgumentParser) -> None:
    _common_arguments(parser, ["train", "map", "test"])
    parser.add_argument(
        "image", metavar="IMAGE", nargs="?", type=Path, help="test: the picture (default: a list on standard input)"
    )
    parser.add_argument(
        "--map", action="store_true", help="train: score the valid list now and then, and keep the best"
    )
    parser.add_argument("--thresh", type=float, help="test: the least score to show (default: 0.25; pjreddie's 0.5)")
    parser.add_argument("--iou_thresh", type=float, default=0.5, help="map: the IoU that a hit needs (default: 0.5)")
    parser.add_argument("--letter_box", action="store_true", help="keep pictures' proportions, and fill with grey")
    parser.add_argument(
        "--out", type=Path, default=PREDICTIONS, help="test: the picture with boxes to write, or else JSON"
    )
    parser.add_argument("--ext_output", action="store_true", help="accepted: coordinates are always printed")


def classifier_arguments(parser: argparse.ArgumentParser) -> None:
    _common_arguments(parser, ["train", "valid"])


def partial_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cfg", metavar="CFG", help="the .cfg file")
    parser.add_argument("weights", metavar="WEIGHTS", help="its weights")
    parser.add_argument("output", metavar="OUTPUT", help="the file to write")
    parser.add_argument("count", metavar="COUNT", type=options.positive, help="how many sections to keep")


def partial(args: argparse.Namespace) -> None:
    model = read_model(args.cfg, one_step=True)
    cut_weights(args.weights, model, build_net(model, None, forward_only=True), args.count, args.output)
    logger.info(f"Wrote {args.output}")


def _choose_devices(args: argparse.Namespace) -> None:
    if args.action == "train":
        options.start_ranks(args)
    options.choose_device(args)


def _read(args: argparse.Namespace, training: bool = False) -> Builder:
    return read_model(args.cfg, training, pjreddie=args.pjreddie, one_step=not training)


def _weights(args: argparse.Namespace) -> str:
    if not args.weights:
        raise CaffeError(f"`{args.action}` needs WEIGHTS after CFG.")
    return args.weights


def _trained_net(args: argparse.Namespace, model: Builder, keep: list[str]) -> Net:
    net = build_net(model, _weights(args), keep=keep, forward_only=True)
    net.require_trained(args.weights)
    return net


def _solver(args: argparse.Namespace, data: DataFile, model: Builder, source: BatchSource) -> DarknetSolver:
    solver = DarknetSolver(model, source, data.backup, args.seed % 2**63, data.options)
    if args.weights:
        (solver.load_weights if args.clear else solver.restore)(args.weights)
    return solver


def detector(args: argparse.Namespace) -> None:
    _choose_devices(args)
    data, model = DataFile(args.data), _read(args)
    heads = head_sections(model)
    names = data.names([*heads.values()][-1].size("classes", 20))
    if args.action == "train":
        _train_detector(args, data, model)
        return
    if args.action == "test":
        _show_boxes(args, names)
        return
    finder = BoxFinder(model, _trained_net(args, model, list(heads)), args.letter_box)
    precisions = _scorer(data, finder, args.iou_thresh)()
    for number, (name, precision) in enumerate(zip(names, precisions)):
        print(f"class_id = {number}, name = {name}, ap = {precision:.2%}")
    print(f"mAP@{args.iou_thresh:.2f} = {precisions.mean():.4f}")


def _scorer(data: DataFile, finder: BoxFinder, least_iou: float) -> Callable[[], np.ndarray]:
    """Reads the valid list's labels. The function gives each class's AP with the finder's weights of the moment."""
    pictures = data.pictures("valid")
    truths, difficult = read_boxes(pictures, finder.classes), data.difficult(len(pictures), finder.classes)
    return lambda: finder.average_precisions(pictures, truths, least_iou, difficult)


def _train_detector(args: argparse.Namespace, data: DataFile, test_model: Builder) -> None:
    model, pictures = _read(args, training=True), data.pictures("train")
    letterbox = args.letter_box or args.pjreddie or model.options.flag("letter_box")
    head = [*head_sections(model).values()][-1]
    if args.map:  # so that one error lists the bad label files of both lists
        read_boxes(pictures + data.pictures("valid"), head.size("classes", 20))
    solver = _solver(args, data, model, DetectionBatches(pictures, model.options, model.batch_shape, head, letterbox))
    if args.map:
        _keep_best(solver, test_model, data, letterbox, args.iou_thresh)
        interval = max(LEAST_MAP_INTERVAL, EPOCHS_BETWEEN_MAPS * len(pictures) // solver.batch)
        solver.param.test_interval = max(1, interval // ranks.size)
    run_solver(solver, args, append=solver.iter > 0)


def _keep_best(solver: DarknetSolver, model: Builder, data: DataFile, letterbox: bool, least_iou: float) -> None:
    """Makes the solver's tests score the valid list, and save the weights whose mAP is the best of the whole run."""
    net = build_net(model, None, keep=list(head_sections(model)), forward_only=True)
    precisions = _scorer(data, BoxFinder(model, net, letterbox), least_iou)
    best, best_file = -1.0, weights_file(solver, "best")

    def test() -> None:
        nonlocal best
        mean = float(precisions().mean())
        logger.info(f"Iteration {solver.iter}, mAP@{least_iou:.2f} = {mean:.4f}")
        if mean > best:
            solver.checkpoints.save_best(solver)
            best = mean

    # A stored score would not do: Darknet stores none, and the pictures or the threshold may have changed.
    if solver.iter and best_file.is_file():
        try:
            read_weights(best_file, model, net)
            best = float(precisions().mean())
            logger.info(f"The best weights so far are {best_file}, with mAP@{least_iou:.2f} = {best:.4f}")
        except CaffeError as error:
            logger.warning(f"{best_file} cannot be scored, so the next test will move it to replaced/: {error}")
    solver.share_weights(net)
    solver.add_test(test)


def _show_boxes(args: argparse.Namespace, names: list[str]) -> None:
    """As in Darknet, the drawing is of the last picture."""
    pictures = [args.image] if args.image else _piped_pictures()
    threshold = (0.5 if args.pjreddie else 0.25) if args.thresh is None else args.thresh
    fit = "letterbox" if args.letter_box else None
    predictor = Predictor(
        args.cfg, _weights(args), labels=names, fit=fit, threshold=threshold, batch_size=1, pjreddie=args.pjreddie
    )
    frames = []
    for number, result in enumerate(predictor.stream(pictures), 1):
        if not args.image:
            print(f"{result.path}:")
        assert result.boxes is not None and result.relative_boxes is not None
        rows = np.column_stack([result.classes, result.scores, result.relative_boxes]).tolist()
        objects = [_as_json(row, names) for row in rows]
        frames.append({"frame_id": number, "filename": str(result.path), "objects": objects})
        for label, score, (left, top, right, bottom) in zip(result.labels, result.scores, result.boxes):
            place = f"left_x: {left:.0f} top_y: {top:.0f} width: {right - left:.0f} height: {bottom - top:.0f}"
            print(f"{label}: {score:.0%}\t({place})")
    drawing = args.out
    if not images.format_of(args.out.name):
        write_file(args.out, json.dumps(frames, indent=1).encode(), keep_old=True)
        logger.info(f"Wrote {args.out}")
        drawing = PREDICTIONS
    write_file(drawing, encoded_plot(result, drawing, "JPEG"), keep_old=True)
    logger.info(f"Wrote {drawing}")


def _piped_pictures() -> list[Path]:
    pictures = [] if sys.stdin.isatty() else [Path(line.strip()) for line in sys.stdin if line.strip()]
    if not pictures:
        raise CaffeError("`test` needs IMAGE after WEIGHTS, or a list of pictures on standard input.")
    return pictures


def _as_json(row: list[float], names: list[str]) -> dict[str, object]:
    label, score, left, top, right, bottom = row
    box = {
        "center_x": (left + right) / 2,
        "center_y": (top + bottom) / 2,
        "width": right - left,
        "height": bottom - top,
    }
    return {"class_id": int(label), "name": names[int(label)], "relative_coordinates": box, "confidence": score}


def classifier(args: argparse.Namespace) -> None:
    _choose_devices(args)
    data, model = DataFile(args.data), _read(args)
    last = max(model.shapes)
    section = model.sections[last]
    section.require(section.kind == "softmax", "ends this net, and a classifier ends in [softmax].")
    names = data.names(math.prod(model.shapes[last]))
    if args.action == "train":
        model = _read(args, training=True)
        source = ClassificationBatches(data.pictures("train"), model.options, model.batch_shape, names)
        solver = _solver(args, data, model, source)
        run_solver(solver, args, append=solver.iter > 0)
        return
    net, pictures, top = _trained_net(args, model, []), data.pictures("valid"), data.options.size("top", 1)
    labels, output = [class_of(picture, names) for picture in pictures], net.blobs[model.blob(last)]
    places = np.array([
        np.argsort(-output.read()[0], kind="stable").tolist().index(label)
        for _, label in zip(run_pictures(net, pictures, "cover"), labels)
    ])  # fmt: skip
    print(", ".join(f"top {count}: {(places < count).mean():.4f}" for count in sorted({1, top})))
