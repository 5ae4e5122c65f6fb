"""Names that no two things share."""

from collections import Counter
from collections.abc import Iterable


class UniqueNames:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken, self._tries = set(taken), Counter[str]()

    def free(self, wanted: str) -> str:
        """Return the name itself or, if that is taken, the name with a number."""
        name = wanted
        while name in self._taken:
            self._tries[wanted] += 1
            name = f"{wanted}_{self._tries[wanted] + 1}"
        self._taken.add(name)
        return name
