import re

from tools.generate_layer_reference import PAGE, generate


def test_the_committed_page_is_what_the_generator_writes():
    assert PAGE.read_text("utf-8") == generate(), "run tools/generate_layer_reference.py"


def test_every_link_has_a_heading_and_every_type_a_description():
    page = PAGE.read_text("utf-8")
    assert set(re.findall(r"\]\(#(\w+)\)", page)) <= {name.lower() for name in re.findall(r"### (\w+)", page)}
    assert not re.findall(r"### (\w+)\n\nBottoms", page)


def test_every_field_is_explained():
    unexplained = re.findall(r"^\| `(\w+)` .*\| +\|$", generate(), re.MULTILINE)
    assert not unexplained, "give each a comment in proto/caffe.proto"


def test_every_type_links_to_the_file_that_defines_it():
    links = dict(re.findall(r"### (\w+)\n[^#]*? Source: \[.*?\]\((.*?)\)", generate()))
    assert links["Dropout"] == "../pycaffe_lite/layers/dropout.py"
    assert links["PriorBox"] == "../pycaffe_lite/layers/detection/ssd.py"
    assert all((PAGE.parent / path).is_file() for path in links.values())
