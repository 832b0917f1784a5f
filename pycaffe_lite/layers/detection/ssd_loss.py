"""SSD's loss."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.base import Blobs, Flags
from pycaffe_lite.layers.detection import ssd_matching, ssd_terms
from pycaffe_lite.layers.detection.matching import require_few_truths
from pycaffe_lite.layers.detection.ssd import count_priors
from pycaffe_lite.layers.detection.ssd_evaluation import DIFFICULT, IMAGE, LABEL, SIDES, read_objects, require_rows
from pycaffe_lite.layers.detection.ssd_terms import NO_CLASS
from pycaffe_lite.layers.losses import NormalizedLoss
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto.caffe_pb2 import MultiBoxLossParameter


def counted_loss(is_counted: Value, of_box: Value, of_scores: Value, box_weight: Value, score_weight: Value) -> Value:
    return where(is_counted > 0, of_box * box_weight + of_scores * score_weight, 0)


def counted_slope(is_counted: Value, slope: Value, factor: Value, weight: Value) -> Value:
    return where(is_counted > 0, slope * factor * weight, 0)


@register()
class MultiBoxLoss(NormalizedLoss):
    """SSD's loss, from offsets, scores, priors and AnnotatedData's rows of objects.

    Priors that match an object learn its box and its class, and the hardest of the others learn the background.
    `VALID` divides by the number of matches.
    """

    bottoms = 4, 4
    on_host = True  # the number of objects changes with each pass. Nothing else is looked at there.

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index < 2

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.settings = param = self.param.multibox_loss_param
        self.mines = param.mining_type != MultiBoxLossParameter.NONE
        self._check_settings()
        self.box_sets = 1 if param.share_location else param.num_classes
        background = param.background_label_id if param.background_label_id < param.num_classes else NO_CLASS
        self.box_rules = ssd_terms.BoxRules(
            param.code_type,
            param.encode_variance_in_target,
            param.loc_loss_type == MultiBoxLossParameter.SMOOTH_L1,
            param.bp_inside,
            background + 1 if param.map_object_to_agnostic else NO_CLASS,
        )
        is_softmax = param.conf_loss_type == MultiBoxLossParameter.SOFTMAX
        self.require(background != NO_CLASS or not is_softmax, "background_label_id must be below num_classes.")
        self.require(self.box_rules.fixed_class < param.num_classes, "the background must be the first class.")
        self.score_rules = ssd_terms.ScoreRules(is_softmax, background if is_softmax or self.mines else NO_CLASS)
        # As in the fork, a bottom that is told to take no gradient adds nothing to the loss.
        learns_boxes, learns_scores = [*self.param.propagate_down, True, True][:2]
        self.weights = param.loc_weight if learns_boxes else 0.0, 1.0 if learns_scores else 0.0
        self.truths, self.starts = Blob("truths"), Blob("starts")

    def _check_settings(self) -> None:
        param = self.settings
        self.require(param.num_classes, "it needs num_classes.")
        agrees = not param.HasField("do_neg_mining") or param.do_neg_mining == self.mines
        self.require(agrees, "do_neg_mining and mining_type disagree.", "Set mining_type alone.")
        self.require(param.share_location or not self.mines, "mining needs share_location.", "Set mining_type: NONE.")
        self.require(0 <= param.neg_pos_ratio < math.inf, f"neg_pos_ratio {param.neg_pos_ratio:g} is out of range.")
        if param.mining_type == MultiBoxLossParameter.HARD_EXAMPLE:
            self.require(param.sample_size > 0, f"sample_size {param.sample_size} must be positive.")
        if param.map_object_to_agnostic:
            has_background = param.background_label_id < param.num_classes
            fits = param.share_location and param.num_classes == (2 if has_background else 1)
            self.require(fits, "map_object_to_agnostic needs share_location, and one class beside the background.")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        priors = count_priors(self, bottom, self.box_sets, self.settings.num_classes)
        self.shape = bottom[0].shape[0], priors
        require_rows(self, bottom[3], 8, "AnnotatedData")
        top[0].reshape()

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self._sort_objects(bottom[3])
        self.run_kernels(lambda: self._forward(bottom, top))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.run_kernels(lambda: self._backward(top, propagate_down, bottom))

    def _sort_objects(self, labels: Blob) -> None:
        """Fills `truths` with rows of box and class, and `starts` with the first row of each image, and the end."""
        param, images = self.settings, self.shape[0]
        classes = None if param.map_object_to_agnostic else param.num_classes
        rows = read_objects(self, labels, classes, param.background_label_id)
        if (wrong := rows[(rows[:, IMAGE] < 0) | (rows[:, IMAGE] >= images), IMAGE]).size:
            raise self.error(f"bottom {labels.name!r} has an object of image {wrong[0]:g}, in a batch of {images}.")
        rows = rows[(rows[:, DIFFICULT] == 0) | param.use_difficult_gt]
        owners = rows[:, IMAGE].astype(int)
        counts, rows = np.bincount(owners, minlength=images), rows[np.argsort(owners, kind="stable")]
        require_few_truths(self, counts)
        truths = np.zeros((1 << len(rows).bit_length(), 5))  # a power of two, so that its memory seldom moves
        truths[: len(rows)] = np.column_stack([rows[:, SIDES], np.trunc(rows[:, LABEL])])
        for blob, values in (self.truths, truths), (self.starts, np.cumsum([0, *counts])):
            blob.reshape(*values.shape)
            blob.write(values)

    def _saved_arrays(self, bottom: Blobs) -> tuple[np.ndarray, ...]:
        """Which priors count, their offsets' slopes, their classes, and their scores or probabilities."""
        count, sets, classes = math.prod(self.shape), self.box_sets, self.settings.num_classes
        if self.score_rules.is_softmax:
            scores = self.saved("probabilities", (count, classes))
        else:
            scores = self.kernels.dense(bottom[1].values).reshape(count, classes)
        return (
            self.saved("counted", (count,)),
            self.saved("slopes", (count, sets * 4)),
            self.saved("classes", (count, sets)),
            scores,
        )

    def _forward(self, bottom: Blobs, top: Blobs) -> None:
        k, param, shape, sets = self.kernels, self.settings, self.shape, self.box_sets
        count, (is_counted, slopes, classes, scores) = math.prod(shape), self._saved_arrays(bottom)
        offsets = k.dense(bottom[0].values).reshape(*shape, sets, 4)
        priors = k.dense(bottom[2].values)[0].reshape(2, -1, 4)
        boxes = self._boxes(offsets, priors, param.use_prior_for_matching)
        matches, overlaps = self._match(boxes)

        losses, counts = self.dense_temporary(2, *shape), self.dense_temporary(*shape)
        results = [losses[0], counts, slopes.reshape(offsets.shape), classes.reshape(*shape, sets)]
        inputs = offsets, priors, boxes, matches, self.truths.values, self.box_rules
        k.for_each(ssd_terms.compare_boxes, count, results, *inputs)
        if self.score_rules.is_softmax:
            k.softmax(scores, k.dense(bottom[1].values).reshape(scores.shape))
        k.for_each(ssd_terms.compare_scores, count, losses[1].reshape(-1), scores, classes, self.score_rules)

        is_counted = is_counted.reshape(shape)
        if self.mines:
            suppresses = param.HasField("nms_param") and param.nms_param.nms_threshold > 0
            boxes = self._boxes(offsets, priors, param.use_prior_for_nms or not suppresses)
            self._mine(is_counted, losses, matches[:, 0], overlaps[:, 0], boxes[:, 0])
        else:
            k.fill(is_counted, 1)
        divisor = self.saved("divisor", ())
        k.fill(divisor, {"FULL": count, "BATCH_SIZE": shape[0]}.get(self.normalization, 0))
        if self.normalization == "VALID":
            k.add_sums(multiply, divisor, is_counted, counts)
        self.total(top[0], divisor, counted_loss, is_counted, *losses, *self.weights)

    def _boxes(self, offsets: np.ndarray, priors: np.ndarray, as_they_are: bool) -> np.ndarray:
        """The priors, or what is predicted from them, as (images, sets, priors, 4)."""
        shape = self.shape[0], self.box_sets, self.shape[1], 4
        if as_they_are:
            return np.broadcast_to(priors[0], shape)
        boxes = self.dense_temporary(*shape)
        self.kernels.for_each(ssd_terms.decode, math.prod(self.shape), boxes, offsets, priors, self.box_rules)
        return boxes

    def _match(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        param, truths = self.settings, self.truths.values
        rules = ssd_matching.Matching(
            param.overlap_threshold if param.match_type == MultiBoxLossParameter.PER_PREDICTION else math.inf,
            param.ignore_cross_boundary_bbox,
            not (param.share_location or param.use_prior_for_matching),
        )
        matches, overlaps = self.dense_temporary(2, *boxes.shape[:3])
        results = [matches, overlaps, self.dense_temporary(self.box_sets, len(truths), 2)]
        groups = len(boxes) * self.box_sets
        self.kernels.for_each_group(ssd_matching.match, groups, results, boxes, truths, self.starts.values, rules)
        return matches, overlaps

    def _mine(self, is_counted: np.ndarray, *inputs: np.ndarray) -> None:
        param, nms = self.settings, self.settings.nms_param
        rules = ssd_matching.Mining(
            param.mining_type == MultiBoxLossParameter.HARD_EXAMPLE,
            param.sample_size,
            param.neg_pos_ratio,
            param.neg_overlap,
            nms.nms_threshold if param.HasField("nms_param") else 0.0,
            nms.top_k if nms.top_k > 0 else self.shape[1],
        )
        hardness, order = self.dense_temporary(2, *self.shape)
        results = [is_counted, hardness, order.view(np.int32)]
        self.kernels.for_each_group(ssd_matching.mine, self.shape[0], results, *inputs, self.starts.values, rules)

    def _backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (is_counted, slopes, classes, scores) = self.kernels, self._saved_arrays(bottom)
        factor = self.factor(top[0], self.saved("divisor", ()))
        if propagate_down[0]:
            with k.writing(bottom[0].grads, contiguous=True) as gradient:
                weight = self.settings.loc_weight
                k.apply(counted_slope, gradient.reshape(slopes.shape), is_counted[:, None], slopes, factor, weight)
        if propagate_down[1]:
            with k.writing(bottom[1].grads, contiguous=True) as gradient:
                inputs = scores, classes, is_counted, factor.reshape(1), self.score_rules
                k.for_each(ssd_terms.score_gradient, len(scores), gradient.reshape(scores.shape), *inputs)
