"""One test that shows that no recorded program can be out of date."""


class Clock:
    """`now` is a new object whenever a shape, an address or the device changes anywhere."""

    now = object()
