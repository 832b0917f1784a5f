"""Making names that clash with no other."""

from collections import Counter
from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {"", *taken}
        self._tries: Counter[str] = Counter()

    def fresh(self, wish: str) -> str:
        """`wish`, with a number after it if it is taken."""
        name = wish
        while name in self._taken:
            self._tries[wish] += 1
            name = f"{wish}_{self._tries[wish]}"
        self._taken.add(name)
        return name
