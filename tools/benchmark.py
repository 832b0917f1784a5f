"""Times training beside PyTorch, and batch-1 inference beside ONNX Runtime, OpenVINO and ncnn.

Every engine runs the same net and weights in float32, in a process of its own, and must first match PyTorch's results.
The peers are optional: pip install torch onnx onnxruntime openvino; pip install --no-deps ncnn pnnx
The wide suite also needs torchvision and timm.
"""

import argparse
import importlib.util
import itertools
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(__file__).resolve().parent.parent
TRAINING_BATCH = {
    "lenet": 64,
    "cifar10_quick": 100,
    "squeezenet_v1_1": 16,
    "mobilenet_v1": 16,
    "resnet18": 16,
    "resnet50": 8,
    "vgg16": 4,
    "resnext50": 8,
    "efficientnet_b0": 16,
}
ONLY_TRAINED = "resnext50", "efficientnet_b0"  # by default, since the wide suite times their inference
# The packages that each peer needs. Every peer's model is exported from PyTorch.
PEERS = {
    "train": {"torch": ["torch"], "torch-channels-last": ["torch"], "torch-compile": ["torch"]},
    "infer": {
        "onnxruntime": ["torch", "onnx", "onnxruntime"],
        "openvino": ["torch", "onnx", "openvino"],
        "ncnn": ["torch", "pnnx", "ncnn"],
    },
}
ROUNDS = {"train": 1, "infer": 3}  # engines take turns, since short passes feel every drift in the machine's speed
TITLES = {"train": "Training step", "infer": "Inference at batch 1"}
Row = dict[str, Any]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def net_argument(text: str) -> tuple[str, Path, int]:
    name, _, batch = text.rpartition(":")
    if not batch.isdecimal():
        name, batch = text, ""
    path = next((ROOT / "models" / name).glob("*deploy.prototxt")) if name in TRAINING_BATCH else Path(name)
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"{name!r} is neither a file nor one of {', '.join(TRAINING_BATCH)}")
    return Path(name).name.removesuffix(".prototxt"), path.resolve(), int(batch or TRAINING_BATCH.get(name, 8))


def installed_peers(mode: str, chosen: list[str]) -> list[str]:
    peers = []
    for peer in (peer for peer in PEERS[mode] if peer in chosen):
        if missing := [package for package in PEERS[mode][peer] if not importlib.util.find_spec(package)]:
            say(f"Skipping {peer}: {' and '.join(missing)} not installed.")
        else:
            peers.append(peer)
    return peers


def environment(thread_count: int) -> dict[str, str]:
    threads = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(thread_count))
    return os.environ | threads | {"GLOG_minloglevel": "2", "PYTHONWARNINGS": "ignore", "ORT_DISABLE_TELEMETRY": "1"}


def child(module: str, folder: str, thread_count: int, rank_count: int = 0, **arguments: Any) -> dict[str, Any]:
    launcher = [os.path.join(sysconfig.get_path("scripts"), "mpiexec"), "-n", str(rank_count)] if rank_count else []
    command = [*launcher, sys.executable, "-m", f"tools.peers.{module}", folder, json.dumps(arguments)]
    output = subprocess.check_output(command, cwd=ROOT, env=environment(thread_count))
    return json.loads(output.splitlines()[-1])


def measure(preparer: str, model: dict[str, Any], row: Row, engines: list[str], seconds: float) -> Row:
    """`row` has the mode, the batch and the threads. An engine that fails or gives other numbers has no figures."""
    mode, threads, reference = row["mode"], row["threads"], "torch" if preparer == "prepare" else "onnxruntime"
    row = row | {"flops": None, "engines": {engine: {} for engine in engines}}
    with tempfile.TemporaryDirectory() as folder:

        def run(task: str, engine: str) -> dict[str, Any]:
            return child("run", folder, threads, task=task, engine=engine, mode=mode, threads=threads, seconds=seconds)

        try:
            row |= child(preparer, folder, threads, **model)
            if checked := importlib.util.find_spec(reference):
                run("record", reference)
        except subprocess.CalledProcessError:
            return row
        timings: dict[str, list[dict[str, Any]]] = {engine: [] for engine in engines}
        for turn in range(ROUNDS[mode]):
            for engine in list(timings):
                try:
                    if checked and (engine != reference or preparer == "int8") and not turn:
                        run("check", engine)
                    timings[engine].append(run("time", engine))
                    say(f"  {engine}: {timings[engine][-1]['ms']:.3f} ms")
                except subprocess.CalledProcessError as error:
                    say(f"  {engine}: failed with status {error.returncode}")
                    del timings[engine]
    for engine, results in timings.items():
        row["engines"][engine] = min(results, key=lambda result: result["ms"])
    return row


def best_peer(row: Row) -> dict[str, Any]:
    timed = [result for engine, result in row["engines"].items() if result and engine in PEERS[row["mode"]]]
    return min(timed, key=lambda result: result["ms"], default={})


def speed_up(row: Row) -> float | None:
    peer, ours = best_peer(row), row["engines"]["ours"]
    return peer["ms"] / ours["ms"] if peer and ours else None


def figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return "-"
    return f"{value:.{sum(value < bound for bound in (1, 10, 100))}f}{unit}"


def table(rows: list[Row], markdown: bool) -> str:
    engines = list(rows[0]["engines"])
    lines = [["Net (batch)", *engines, "Speed-up", "Our GFLOP/s", "Our MB", "Best peer's MB"]]
    for row in rows:
        ours = row["engines"]["ours"]
        times = [figure(result["ms"]) if result else "failed" for result in row["engines"].values()]
        rate = row["flops"] / ours["ms"] / 1e6 if ours and row["flops"] else None
        figures = [figure(value) for value in (rate, ours.get("peak_mb"), best_peer(row).get("peak_mb"))]
        lines.append([f"{row['net']} ({row['batch']})", *times, figure(speed_up(row), "x"), *figures])
    if ratios := [ratio for row in rows if (ratio := speed_up(row))]:
        mean = figure(statistics.geometric_mean(ratios), "x")
        lines.append([f"Geometric mean of {len(ratios)}", *[""] * len(engines), mean, "", "", ""])
    if markdown:
        lines.insert(1, ["---", *["---:"] * (len(lines[0]) - 1)])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)


def draw_chart(rows_by_mode: dict[str, list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure

    chart = Figure(figsize=(5 * len(rows_by_mode), 3.4), layout="constrained")
    for axes, (mode, rows) in zip(chart.subplots(1, len(rows_by_mode), squeeze=False)[0], rows_by_mode.items()):
        ratios = {f"{row['net']} ({row['batch']})": ratio for row in rows if (ratio := speed_up(row))}
        axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color="#3b78b5"), fmt="%.2fx", padding=3)
        axes.axvline(1, color="black", linewidth=1, linestyle="--")
        axes.set(title=TITLES[mode], xlabel="Fastest peer's time / ours")
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    chart.savefig(path, dpi=120)


def parse_arguments() -> argparse.Namespace:
    peers = [*PEERS["train"], *PEERS["infer"]]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add(
        "--nets",
        nargs="+",
        type=net_argument,
        metavar="NET[:BATCH]",
        help=f"any of {', '.join(TRAINING_BATCH)}, or deploy prototxts; each with a batch size for training",
    )
    add("--ncnn-graphs", type=Path, metavar="DIR", help="instead, time the float .param graphs in DIR beside ncnn")
    add("--wide", type=Path, metavar="DIR", help="instead, time the wide suite's inference, keeping its exports in DIR")
    add("--pictures", type=Path, metavar="DIR", help="photographs for --wide and --predicting")
    add("--models", nargs="+", metavar="MODEL", help="for --wide: `all`, architectures, and files beside their weights")
    add("--int8", action="store_true", help="for --wide: every engine runs the models in int8")
    add("--rounds", type=int, help="turns that each engine takes (default 1 for training, and 3 for inference)")
    add("--modes", nargs="+", choices=PEERS, default=list(PEERS))
    add("--peers", nargs="*", choices=peers, default=peers, metavar="PEER", help=f"none or more of {', '.join(peers)}")
    add("--threads", type=int, default=2, help="for every engine (default 2)")
    add("--seconds", type=float, help="how long to time each engine, once warm (default 3, or 0.6 for --ncnn-graphs)")
    add("--no-keep", action="store_true", help="also time ours without keep=[], with every blob readable")
    add("--json", type=Path, metavar="FILE", help="write all the figures")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--chart", type=Path, metavar="FILE", help="draw the speed-ups (.svg or .png)")
    add("--darknet", type=Path, metavar="DIR", help="instead, time the YOLO cfgs here beside OpenCV and Darknet")
    add("--detectron", type=Path, metavar="CFG", help="instead, time this R-50-FPN config's step beside torchvision")
    add("--scaling", action="store_true", help="instead, estimate the time of --nets on 8, 16 and 64 cores")
    add("--ranks", action="store_true", help="instead, train --nets on two MPI ranks beside PyTorch's two processes")
    add("--ssd", action="store_true", help="instead, time a MobileNet-SSD step beside the same net's on dummy data")
    add("--sweep", nargs="*", metavar="PART|DIR", help="instead, time every other feature, or the models under DIR")
    add("--predicting", nargs="+", metavar="COMMAND", help="instead, time these quoted classify or detect commands")
    args = parser.parse_args()
    if (args.wide or args.predicting) and not args.pictures:
        parser.error("--wide and --predicting need --pictures")
    if args.rounds:
        ROUNDS.update(dict.fromkeys(ROUNDS, args.rounds))
    return args


def main() -> None:
    args = parse_arguments()
    sys.path.insert(0, str(ROOT))
    if args.ssd:
        sys.exit(subprocess.call([sys.executable, "-m", "tools.time_ssd"], cwd=ROOT, env=environment(args.threads)))
    if args.sweep is not None:
        names = [os.path.abspath(name) if os.path.isdir(name) else name for name in args.sweep]
        sys.exit(
            subprocess.call([sys.executable, "-m", "tools.sweep", *names], cwd=ROOT, env=environment(args.threads))
        )
    if args.predicting:
        command = [sys.executable, "-m", "tools.predicting", args.pictures, *args.predicting]
        sys.exit(subprocess.call(command, env=environment(args.threads) | {"PYTHONPATH": str(ROOT)}))
    if args.scaling:
        for (name, path, batch), mode in itertools.product(args.nets or [net_argument("resnet50")], args.modes):
            scaling = importlib.import_module("tools.peers.scaling")
            scaling.compare(child, name, path, batch if mode == "train" else 1, mode == "train")
        return
    if args.ranks:
        for net in args.nets or map(net_argument, TRAINING_BATCH):
            importlib.import_module("tools.peers.ranks").compare(child, *net)
        return
    if args.detectron:
        importlib.import_module("tools.peers.detectron").compare(
            child, args.detectron, args.threads, args.seconds or 10
        )
        return
    if args.darknet:
        yolo = importlib.import_module("tools.peers.darknet")
        yolo.compare(child, args.darknet, args.modes, args.threads, args.seconds or 3)
        return
    if args.ncnn_graphs:
        time_ncnn_graphs(args)
    args.seconds = args.seconds or 3
    if args.wide:
        time_wide_suite(args)
    if not importlib.util.find_spec("torch"):
        say("Without torch, results are not checked and operations are not counted.")
    rows_by_mode: dict[str, list[Row]] = {mode: [] for mode in args.modes}
    for mode, rows in rows_by_mode.items():
        engines = ["ours", *["ours-no-keep"] * args.no_keep, *installed_peers(mode, args.peers)]
        defaults = [name for name in TRAINING_BATCH if mode == "train" or name not in ONLY_TRAINED]
        for name, path, batch in args.nets or map(net_argument, defaults):
            say(f"{TITLES[mode]}: {name}")
            row = {"net": name, "mode": mode, "batch": batch if mode == "train" else 1, "threads": args.threads}
            model = {"path": str(path), "batch": row["batch"], "mode": mode, "engines": engines}
            rows.append(measure("prepare", model, row, engines, args.seconds))
        print(f"\n{TITLES[mode]}, in milliseconds on {args.threads} threads\n\n{table(rows, args.markdown)}\n")
    finish(rows_by_mode, args)


def time_wide_suite(args: argparse.Namespace) -> NoReturn:
    from tools.peers.zoo import ARCHITECTURES

    peers = installed_peers("infer", [peer for peer in args.peers if args.int8 or peer != "ncnn"])
    engines, rows = ["ours", *(["ours-float32"] if args.int8 else ["ours-no-keep"] if args.no_keep else []), *peers], []
    for name in (each for word in args.models or ["all"] for each in (ARCHITECTURES if word == "all" else [word])):
        say(f"{TITLES['infer']}: {name}")
        model = {"model": name if name in ARCHITECTURES else os.path.abspath(name)}
        model |= {"exports": str(args.wide.resolve()), "pictures": str(args.pictures.resolve())}
        row = {"net": Path(name).name, "mode": "infer", "batch": 1, "threads": args.threads}
        rows.append(measure("int8" if args.int8 else "wide", model, row, engines, args.seconds))
    print(f"\n{TITLES['infer']}, in milliseconds on {args.threads} threads\n\n{table(rows, args.markdown)}\n")
    finish({"infer": rows}, args)


def time_ncnn_graphs(args: argparse.Namespace) -> NoReturn:
    if not importlib.util.find_spec("ncnn"):
        sys.exit("This needs the ncnn package: pip install --no-deps ncnn")
    folder, options = str(args.ncnn_graphs.resolve()), {"threads": args.threads, "seconds": args.seconds or 0.6}
    ours = child("ncnn_graphs", folder, args.threads, engine="ours", shapes={}, **options)
    if not ours:
        sys.exit(f"{folder} has no float .param graphs.")
    shapes = {name: result.pop("shapes") for name, result in ours.items() if result}
    theirs = child("ncnn_graphs", folder, args.threads, engine="ncnn", shapes=shapes, **options)
    common = {"mode": "infer", "batch": 1, "threads": args.threads}
    rows: list[Row] = []
    for name, result in ours.items():
        engines = {"ours": result, "ncnn": theirs.get(name, {})}
        rows.append({"net": name, **common, "flops": result.pop("flops", None), "engines": engines})
    print(f"\n{TITLES['infer']}, in milliseconds on {args.threads} threads\n\n{table(rows, args.markdown)}\n")
    finish({"infer": rows}, args)


def finish(rows_by_mode: dict[str, list[Row]], args: argparse.Namespace) -> NoReturn:
    every_row = [row for rows in rows_by_mode.values() for row in rows]
    if args.json:
        args.json.write_text(json.dumps(every_row, indent=1), encoding="utf-8")
    if args.chart:
        draw_chart(rows_by_mode, args.chart)
    sys.exit(not all(result for row in every_row for result in row["engines"].values()))


if __name__ == "__main__":
    main()
