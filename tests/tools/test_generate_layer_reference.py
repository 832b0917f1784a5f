import re

from tools.generate_layer_reference import PAGE, generate


def test_the_committed_page_is_what_the_generator_writes():
    assert PAGE.read_text("utf-8") == generate(), "run tools/generate_layer_reference.py"


def test_every_link_has_a_heading_and_every_type_a_description():
    page = PAGE.read_text("utf-8")
    assert set(re.findall(r"\]\(#(\w+)\)", page)) <= {name.lower() for name in re.findall(r"### (\w+)", page)}
    assert not re.findall(r"### (\w+)\n\nBottoms", page)
