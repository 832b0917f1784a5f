import json

import pytest
from PIL import Image

from pycaffe_lite.data.coco import CocoSet, Location
from pycaffe_lite.errors import CaffeError


def test_boxes_become_inclusive_corners_within_the_picture(tmp_path):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    boxes = [[2, 3, 10, 5], [-4, -2, 10, 8], [25, 15, 10, 10], [5, 5, 1, 20], [5, 5, 20, 1], [1, 1, 2, 3], [1, 1, 2, 4]]
    annotations = [{"id": i, "image_id": 1, "category_id": 7, "bbox": box} for i, box in enumerate(boxes)]
    content = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 9}, {"id": 7}]}
    (tmp_path / "a.json").write_text(json.dumps(content | {"annotations": annotations}))

    (picture,) = CocoSet("a", Location(tmp_path, tmp_path / "a.json"), 8).pictures

    assert picture.size == (20, 30)
    assert picture.boxes.tolist() == [[2, 3, 11, 7, 2], [0, 0, 5, 5, 2], [25, 15, 29, 19, 2], [1, 1, 2, 4, 2]]


@pytest.mark.parametrize("key", ["images", "categories", "annotations"])
@pytest.mark.parametrize("value", [3, {}, [3]])
def test_a_part_that_is_no_list_of_objects_is_named(tmp_path, key, value):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    content = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 7}], "annotations": []}
    (tmp_path / "a.json").write_text(json.dumps(content | {key: value}))
    with pytest.raises(CaffeError, match=f"it needs a list of {key}"):
        CocoSet("a", Location(tmp_path, tmp_path / "a.json"), 8)
