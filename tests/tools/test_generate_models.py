from tools.generate_models import MODELS, generate


def test_the_committed_models_are_what_the_generator_writes():
    on_disk = {path.relative_to(MODELS).as_posix(): path.read_text("utf-8") for path in MODELS.glob("*/*.prototxt")}
    assert on_disk == generate(), "run tools/generate_models.py"
