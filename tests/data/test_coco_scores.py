import numpy as np
import pytest

from pycaffe_lite.data import masks
from pycaffe_lite.data.coco_scores import METRICS, score_coco

library = pytest.importorskip("faster_coco_eval")
PICTURES, CLASSES, SIZE = range(1, 5), range(1, 5), (260, 260)


def annotation(picture, category, box, kind):
    ids = {"image_id": int(picture), "category_id": int(category)}
    if kind == "bbox":
        return ids | {"bbox": box.tolist(), "area": box[2] * box[3]}
    mask = masks.run_lengths(masks.rectangle(box.tolist(), SIZE), SIZE)
    return ids | {"segmentation": mask, "area": masks.area(mask, SIZE)}


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_a_class_at_a_time_scores_as_the_whole_set_does(rng, kind):
    """Class 1 is never found and class 4 is never true. Scores tie, and one picture has too many results."""
    truths, results = [], []
    for number in range(30):
        picture, category = rng.choice(PICTURES), 1 + number % 3
        box = np.append(rng.uniform(0, 100, 2), rng.uniform(5, 150, 2))
        truths.append(annotation(picture, category, box, kind) | {"iscrowd": int(number % 7 == 0), "id": number + 1})
        for _ in range(120 if number == 1 else 3):
            found = annotation(picture, rng.integers(2, 5) if number > 1 else 2, abs(box + rng.normal(0, 3, 4)), kind)
            results.append(found | {"score": round(rng.random(), 1)})

    def of_class(items, category):
        return [each for each in items if each["category_id"] == category]

    metrics, precisions = score_coco([(of_class(truths, each), of_class(results, each)) for each in CLASSES], kind)

    images = [{"id": each, "height": SIZE[0], "width": SIZE[1]} for each in PICTURES]
    whole = library.COCO({"images": images, "categories": [{"id": each} for each in CLASSES], "annotations": truths})
    scorer = library.COCOeval_faster(whole, whole.loadRes(results), kind)
    scorer.run()
    assert metrics["AP"] > 0
    assert metrics == pytest.approx(dict(zip(METRICS, scorer.stats)), abs=1e-12)
    np.testing.assert_array_equal(precisions, scorer.eval["precision"][..., 0, -1])
