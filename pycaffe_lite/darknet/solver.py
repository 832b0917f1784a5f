"""A Solver with a cfg's settings, and Darknet's batches, rates and snapshots."""

from pathlib import Path

from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.checkpoints import DarknetCheckpoints
from pycaffe_lite.darknet.keys import check_unread
from pycaffe_lite.darknet.rates import DarknetSchedule
from pycaffe_lite.darknet.weights import start_weights
from pycaffe_lite.data.batches import BatchSource
from pycaffe_lite.layers.detection.yolo_loss import YoloLoss
from pycaffe_lite.net import Net
from pycaffe_lite.proto.caffe_pb2 import SolverParameter
from pycaffe_lite.solver import Solver
from pycaffe_lite.solvers.feed import Feed
from pycaffe_lite.support import ranks

SNAPSHOT_EVERY, DISPLAY_EVERY = 100, 10  # iterations


class DarknetFeed(Feed):
    """Also tells the heads how many images have been seen, since a region head starts with a warm-up."""

    def fill(self, net: Net, number: int) -> None:
        super().fill(net, number)
        for layer in net.layers:
            if isinstance(layer, YoloLoss):
                layer.seen = (number + 1) * net.blobs["data"].num


class DarknetSolver(Solver):
    """Trains a model that was read for training. `source` gives `data` and `truth`, and `backup` takes snapshots."""

    checkpoints: DarknetCheckpoints

    def __init__(self, model: Builder, source: BatchSource, backup: Path, seed: int = 0) -> None:
        ranks.join()
        options, feed = model.options, DarknetFeed(source, seed)
        check_unread(options, training=True)
        passes = options.size("subdivisions", 1)
        self.batch = options.size("batch", 1) // passes * passes
        param = SolverParameter(type="DarknetSGD", momentum=options.real("momentum", 0.9))
        if options.flag("adam"):
            param.type, param.momentum, param.momentum2 = "Adam", options.real("B1", 0.9), options.real("B2", 0.999)
            param.delta = options.real("eps", 1e-7) / self.batch  # Darknet sums gradients over the batch; we average
        super().__init__(
            param,
            net=model.net,
            keep=[],
            feed=feed,
            schedule=DarknetSchedule(options, feed),
            checkpoints=DarknetCheckpoints(model, feed, self.batch),
            random_seed=seed,
            iter_size=passes,
            weight_decay=options.real("decay", 1e-4),
            max_iter=-(-options.size("max_batches") // ranks.size),
            snapshot=max(1, SNAPSHOT_EVERY // ranks.size),
            snapshot_prefix=str(backup / options.path.stem),
            display=DISPLAY_EVERY,
            average_loss=DISPLAY_EVERY,
            test_initialization=False,
        )
        options.require(any(self.net.blob_loss_weights.values()), "leads to no [yolo], [region] or [softmax] to train.")
        start_weights(model, self.net)
