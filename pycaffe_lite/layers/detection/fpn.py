"""Detectron's layers that choose regions on a feature pyramid, and read them from it."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.data import boxes
from pycaffe_lite.layers.base import MANY, Blobs, Flags, Layer
from pycaffe_lite.layers.detection.rcnn import read_regions, write_regions
from pycaffe_lite.layers.detection.ssd import BoxLayer
from pycaffe_lite.layers.registry import register

FARTHEST = 1 << 16  # of a region's corners on a map, which bounds the samples in a bin

MOST_SAMPLES = 64


class ImageBoxLayer(BoxLayer):
    """Its first bottom has a row of height, width and scale for each image."""

    on_host = True

    def image_sizes(self, info: Blob) -> np.ndarray:
        self.require(info.shape[1:] == (3,), f"bottom {info} needs a row of height, width and scale for each image.")
        sizes = info.read()
        message = f"bottom {info.name!r} must hold each image's height, width and scale, not {sizes.tolist()}."
        self.require(np.isfinite(sizes).all() and (sizes > 0).all(), message)
        return sizes

    def set_up_anchors(self) -> None:
        param = self.param.pyramid_anchor_param
        self.strides, sizes, self.ratios = (self.positive(param, name, True) for name in ("stride", "size", "ratio"))
        self.require(
            len(sizes) == len(self.strides) and min(self.strides) >= 1, "each level needs a stride and a size."
        )
        self.anchors = [
            boxes.rcnn_anchors(stride, self.ratios, [size / stride], np.rint)
            for stride, size in zip(self.strides, sizes)
        ]


@register()
class FPNProposals(ImageBoxLayer):
    """Detectron's regions, from images' (height, width, scale) and then each level's anchor scores and offsets.

    The tops are rows of image, x1, y1, x2 and y2, best first, and optionally their scores.
    """

    bottoms, tops = (3, MANY), (1, 2)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.set_up_anchors()
        param = self.param.fpn_proposal_param
        self.require(len(bottom) == 1 + 2 * len(self.strides), f"it needs two bottoms for each of {self.strides}.")
        self.require(param.post_nms_topn and param.nms_thresh >= 0, "post_nms_topn or nms_thresh is out of range.")
        most = min(param.post_nms_topn, sum(blob.count for blob in bottom[1::2]))
        for blob, shape in zip(top, [(most, 5), (most,)]):
            blob.reshape(*shape)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        count = len(self.ratios)
        for scores, offsets in zip(bottom[1::2], bottom[2::2]):
            self.require_axes(scores, 4)
            for blob, each in (scores, 1), (offsets, 4):
                shape = (bottom[0].num, each * count, *scores.shape[2:])
                self.require(blob.shape == shape, f"bottom {blob} must be {shape}, for {count} anchors a cell.")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        found = [np.empty((0, 6), np.float32)]
        image_sizes = self.image_sizes(bottom[0])
        for level, (scores, offsets) in enumerate(zip(bottom[1::2], bottom[2::2])):
            for image, sizes in enumerate(image_sizes):
                regions, best = self._propose(level, scores.read()[image], offsets.read()[image], *sizes)
                found.append(np.column_stack([np.full_like(best, image), *regions, best]))
        rows = np.concatenate(found)
        rows = rows[np.argsort(-rows[:, 5], kind="stable")[: self.param.fpn_proposal_param.post_nms_topn]]
        write_regions(top, rows)

    @np.errstate(all="ignore")  # a diverging net's offsets overflow
    def _propose(
        self, level: int, scores: np.ndarray, offsets: np.ndarray, height: float, width: float, scale: float
    ) -> tuple[np.ndarray, np.ndarray]:
        param, by_cell = self.param.fpn_proposal_param, scores.transpose(1, 2, 0)
        scores, chosen = by_cell.ravel(), np.arange(scores.size)
        if 0 < param.pre_nms_topn < len(scores):
            chosen = np.sort(np.argpartition(-scores, param.pre_nms_topn)[: param.pre_nms_topn])
        rows, columns, kinds = np.unravel_index(chosen, by_cell.shape)
        anchors = self.anchors[level][:, kinds] + self.strides[level] * np.array([columns, rows] * 2, np.float32)
        offsets = offsets.transpose(1, 2, 0).reshape(-1, 4)[chosen].T
        regions = boxes.decode_regions(anchors, offsets, param.max_log_growth)
        boxes.clip(regions, max(0, width - 1), max(0, height - 1))
        is_large = boxes.sizes_of(regions).min(0, initial=np.inf) / scale + 1 >= max(param.min_size, 1)
        scores = np.where(is_large, scores[chosen], -np.inf)
        _, kept = boxes.suppress_regions(
            regions[:, None], scores[None], param.nms_thresh or 2, limit=param.post_nms_topn
        )
        return regions[:, kept], scores[kept]


@register()
class FPNRoIAlign(Layer):
    """Detectron's RoIAlign: regions, then feature maps. Each region is read from the map that suits its size."""

    bottoms = 2, MANY
    on_host = True
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.fpn_roi_align_param
        self.scales = np.array(param.spatial_scale, np.float32)
        self.require(len(self.scales) == len(bottom) - 1, "it needs a spatial_scale for each feature map.")
        sizes = [param.resolution, param.canonical_size, *self.scales]
        self.require(all(0 < size < math.inf for size in sizes), "its resolution, sizes and scales must be positive.")
        self.require(param.sampling_ratio <= MOST_SAMPLES, f"sampling_ratio is past the limit of {MOST_SAMPLES}.")

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index > 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        regions, *maps = bottom
        self.require(regions.shape[1:] == (5,), f"bottom {regions} must hold rows of image, x1, y1, x2 and y2.")
        for blob in maps:
            self.require_axes(blob, 4)
            self.require(blob.count and blob.shape[:2] == maps[0].shape[:2], f"bottom {blob} does not fit {maps[0]}.")
        top[0].reshape(regions.shape[0], maps[0].channels, *[self.param.fpn_roi_align_param.resolution] * 2)

    def levels(self, regions: np.ndarray) -> np.ndarray:
        """The number of the map for each of (4, count) regions."""
        param = self.param.fpn_roi_align_param
        sides = np.sqrt(boxes.sizes_of(regions, inclusive=True).clip(0).prod(0))
        return np.floor(param.canonical_map + np.log2(sides / param.canonical_size + 1e-6)).clip(
            0, len(self.scales) - 1
        )

    def _by_map(self, bottom: Blobs) -> list[tuple[np.ndarray, np.ndarray, int]]:
        """For each map, the kernels' last arguments: all regions in its pixels, and those that it serves."""
        rows = read_regions(self, bottom[0], bottom[1].num, FARTHEST / float(self.scales.max()))
        levels, ratio = self.levels(rows[:, 1:].T), self.param.fpn_roi_align_param.sampling_ratio
        return [
            (rows * np.array([1, *[scale] * 4], np.float32), np.flatnonzero(levels == level), ratio)
            for level, scale in enumerate(self.scales)
        ]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        from pycaffe_lite.kernels.cpu.roi_align import align_regions

        y = top[0].read()
        for blob, regions in zip(bottom[1:], self._by_map(bottom)):
            align_regions(y, blob.read(), *regions)
        top[0].write(y)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        from pycaffe_lite.kernels.cpu.roi_align import align_regions_backward

        for blob, propagate, regions in zip(bottom[1:], propagate_down[1:], self._by_map(bottom)):
            if propagate:
                align_regions_backward(dx := blob.read_diff(), top[0].read_diff(), *regions)
                blob.write_diff(dx)
