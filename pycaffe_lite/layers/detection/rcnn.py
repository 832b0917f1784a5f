"""The layers of Fast R-CNN, Faster R-CNN and R-FCN."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.data import boxes
from pycaffe_lite.kernels import roi_pooling
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.detection.ssd import BoxLayer
from pycaffe_lite.layers.pooling import LARGEST_PLANE
from pycaffe_lite.layers.registry import register

FARTHEST = 1 << 24  # float32 counts pixels exactly this far


def read_regions(layer: Layer, blob: Blob, images: int, farthest: float = FARTHEST) -> np.ndarray:
    """Rows that start with image, x1, y1, x2 and y2, checked so that kernels can trust them."""
    rows, farthest = blob.read().reshape(blob.shape[0], blob.count_from(1)), min(farthest, FARTHEST)
    for is_right, problem in [
        ((rows[:, 0] >= 0) & (rows[:, 0] < images), f"its image must be from 0 to {images - 1}"),
        ((abs(rows[:, 1:5]) <= farthest).all(1), f"its corners must be within {farthest:,.0f} of the origin"),
    ]:
        if not is_right.all():
            row = is_right.argmin()
            raise layer.error(f"region {row} of bottom {blob.name!r} is {rows[row].tolist()}: {problem}.")
    return rows


def write_regions(top: Blobs, rows: np.ndarray) -> None:
    """Rows of image, x1, y1, x2, y2 and score. The scores go to the second top, if there is one."""
    for blob, values in zip(top, (rows[:, :5], rows[:, 5])):
        blob.reshape(*values.shape)
        blob.write(values)


@register()
class Proposal(BoxLayer):
    """Faster R-CNN's regions, from anchors' scores, their offsets and each image's (height, width, scale).

    The tops are rows of image, x1, y1, x2 and y2, whose number changes with each pass, and optionally their scores.
    """

    bottoms, tops = (3, 3), (1, 2)
    on_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.proposal_param
        ratios, scales = (self.positive(param, field, required=True) for field in ("ratio", "scale"))
        self.require(param.base_size and param.feat_stride, "base_size and feat_stride must be positive.")
        self.require(param.nms_thresh >= 0, f"nms_thresh {param.nms_thresh:g} cannot be negative.")
        self.anchors = boxes.rcnn_anchors(param.base_size, ratios, scales)
        self._cells: tuple[int, ...] = ()
        for blob, shape in zip(top, [(1, 5), (1,)]):
            blob.reshape(*shape)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        (scores, offsets, info), count = bottom, self.anchors.shape[1]
        self.require_axes(scores, 4)
        for blob, each in (scores, 2), (offsets, 4):
            shape = (scores.num, each * count, *scores.shape[2:])
            self.require(blob.shape == shape, f"bottom {blob} must be {shape}, for {count} anchors a cell.")
        self.require(scores.num == 1 or not self.param.proposal_param.plain_overlap, "it takes one image at a time.")
        fits = info.shape[:1] in ((1,), (scores.num,)) and info.count_from(1) >= 3
        self.require(fits, f"bottom {info} needs a row of height, width and scale for each image.")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        scores, offsets, info = (blob.read() for blob in bottom)
        if self._cells != scores.shape[2:]:
            self._cells = scores.shape[2:]
            ys, xs = (np.arange(count) * self.param.proposal_param.feat_stride for count in self._cells)
            self._grid = boxes.on_grid(self.anchors, xs, ys)
        found = [np.empty((0, 6))]
        for image in range(len(scores)):
            sizes = info[image % len(info)].ravel()[:3]
            message = f"bottom {bottom[2].name!r} must hold an image's height, width and scale, not {sizes.tolist()}."
            self.require(np.isfinite(sizes).all() and sizes.min() >= 0, message)
            found.append(self._propose(image, scores[image], offsets[image], *sizes))
        write_regions(top, np.concatenate(found))

    @np.errstate(all="ignore")  # an untrained net's offsets overflow
    def _propose(
        self, image: int, scores: np.ndarray, offsets: np.ndarray, height: float, width: float, scale: float
    ) -> np.ndarray:
        param = self.param.proposal_param
        offsets = np.ascontiguousarray(offsets.transpose(1, 2, 0).reshape(-1, 4).T)
        regions = boxes.decode_centers(self._grid, offsets, inclusive=True)
        boxes.clip(regions, max(0, width - 1), max(0, height - 1))
        is_large = boxes.sizes_of(regions, inclusive=True).min(0) >= param.min_size * scale
        scores = np.where(is_large, scores[len(scores) // 2 :].transpose(1, 2, 0).ravel(), -np.inf)
        _, kept = boxes.suppress(
            regions[:, None], scores[None], param.nms_thresh, inclusive=not param.plain_overlap,
            candidates=param.pre_nms_topn or -1, limit=param.post_nms_topn or -1,
        )  # fmt: skip
        return np.column_stack([np.full(len(kept), image), *regions[:, kept], scores[kept]])


class RegionPooling(Layer):
    """Pools the first bottom over a grid of bins in each region. Regions are rows of image, x1, y1, x2 and y2."""

    bottoms = 2, 2
    on_host = True
    needs_top = False

    def configure(self, grid: tuple[int, int], scale: float) -> None:
        self.require(0 < scale < math.inf, f"spatial_scale {scale:g} must be positive.")
        self.grid, self.scale = grid, np.float32(scale)

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def top_channels(self, x: Blob) -> int:
        raise NotImplementedError

    def edges(self, corners: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Along one axis, from the (R, 2) ends of the regions: their bins' edges, and what to add once rounded."""
        raise NotImplementedError

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        x, regions = bottom
        self.require_axes(x, 4)
        self.require(x.count_from(2) <= LARGEST_PLANE, f"bottom {x} has more than {LARGEST_PLANE:,} pixels a plane.")
        self.require(regions.count_from(1) == 5, f"bottom {regions} must hold rows of image, x1, y1, x2 and y2.")
        top[0].reshape(regions.shape[0], self.top_channels(x), *self.grid)

    def bins(self, bottom: Blobs, top: Blobs) -> roi_pooling.Bins:
        """Kernels can trust them."""
        self.reshape(bottom, top)  # a shape may be changed between forward and backward
        x = bottom[0]
        regions = read_regions(self, bottom[1], x.num, FARTHEST / max(1, float(self.scale)))
        spans = []
        for axis, corners in enumerate((regions[:, 2::2], regions[:, 1::2])):
            edges, origin = self.edges(corners, axis)
            span = np.stack([np.floor(edges[:, :-1]) + origin, np.ceil(edges[:, 1:]) + origin], -1)
            spans.append(span.clip(0, x.shape[2 + axis]).astype(np.int64))
        return roi_pooling.Bins(regions[:, 0].astype(np.int64), *spans)

    def divide(self, sizes: np.ndarray, axis: int) -> np.ndarray:
        """In float32 and in the forks' order, which decide the side of a pixel that an edge falls on."""
        return sizes / np.float32(self.grid[axis]) * np.arange(self.grid[axis] + 1, dtype=np.float32)


@register()
class ROIPooling(RegionPooling):
    """The maximum of each bin of a grid over each region, a row of image, x1, y1, x2 and y2. From Fast R-CNN."""

    keeps_channels = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.roi_pooling_param
        self.require(param.pooled_h and param.pooled_w, "pooled_h and pooled_w must be positive.")
        self.configure((param.pooled_h, param.pooled_w), param.spatial_scale)

    def top_channels(self, x: Blob) -> int:
        return x.channels

    def edges(self, corners: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        start, end = np.hsplit(boxes.round_half_away(corners * self.scale), 2)
        return self.divide(np.maximum(end - start + 1, 1), axis), start

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        bins = self.bins(bottom, top)
        roi_pooling.max_pool_regions(top[0].values, bottom[0].values, bins)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        bins = self.bins(bottom, top)
        x = bottom[0]
        self.run_kernels(lambda: roi_pooling.max_pool_regions_backward(x.grads, top[0].grads, x.values, bins))


@register()
class PSROIPooling(RegionPooling):
    """The mean of each bin of a grid over each region, where each bin reads channels of its own. From R-FCN."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.psroi_pooling_param
        self.require(min(param.output_dim, param.group_size) > 0, "output_dim and group_size must be positive.")
        self.configure((param.group_size, param.group_size), param.spatial_scale)

    def top_channels(self, x: Blob) -> int:
        channels = self.param.psroi_pooling_param.output_dim
        wanted = channels * math.prod(self.grid)
        self.require(x.channels == wanted, f"bottom {x} must have output_dim * group_size^2 = {wanted} channels.")
        return channels

    def edges(self, corners: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        first, last = np.hsplit(boxes.round_half_away(corners), 2)
        start, end = first * self.scale, (last + 1) * self.scale
        return self.divide(np.maximum(end - start, 0.1), axis) + start, np.zeros_like(start)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        bins = self.bins(bottom, top)
        self.run_kernels(lambda: roi_pooling.average_pool_regions(top[0].values, bottom[0].values, bins))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        bins = self.bins(bottom, top)
        self.run_kernels(lambda: roi_pooling.average_pool_regions_backward(bottom[0].grads, top[0].grads, bins))
