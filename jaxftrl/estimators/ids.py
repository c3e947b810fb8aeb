"""Give each id a row of one table, which grows as ids arrive."""

import numpy as np
from scipy import sparse

from jaxftrl.estimators.inputs import Id
from jaxftrl.estimators.rounds import VARIANCES

# The intercept's row comes first, then the rows that an unknown first or second id would get.
UNKNOWN = (1, 2)
_RESERVED = 3


class IdTable:
    """Ids in the first and second place of a pair, and their rows.

    With `shared`, an id means the same in either place. `variances` holds the prior variances
    of the intercept, of a first id and of a second id.
    """

    def __init__(self, variances: np.ndarray, width: int, shared: bool) -> None:
        self.shared = shared
        self.first: dict[Id, int] = {}
        self.second: dict[Id, int] = self.first if shared else {}
        self.rows = np.zeros((_RESERVED, width))
        self.rows[:, VARIANCES] = variances

    @property
    def size(self) -> int:
        """The number of rows in use."""
        return _RESERVED + len(self.first) + (0 if self.shared else len(self.second))

    def find(self, first: Id, second: Id) -> tuple[int, int]:
        """The slots of a pair's rows, without adding an id."""
        return self.first.get(first, UNKNOWN[0]), self.second.get(second, UNKNOWN[1])

    def add(self, first: Id, second: Id) -> tuple[int, int]:
        """The slots of a pair's rows, which are made for new ids."""
        try:
            return self.first[first], self.second[second]
        except KeyError:
            places = [(self.first, first, UNKNOWN[0]), (self.second, second, UNKNOWN[1])]
        # Slots seed the leader's random start, so they must not tell which id was listed first.
        if self.shared and str(second) < str(first):
            places.reverse()
        for slots, key, blank in places:
            if key not in slots:
                slot = self.size
                if slot == len(self.rows):
                    self.rows = np.concatenate([self.rows, np.empty_like(self.rows[: slot // 2])])
                self.rows[slot] = self.rows[blank]
                slots[key] = slot
        return self.first[first], self.second[second]

    def slots(self) -> tuple[np.ndarray, np.ndarray]:
        """The slots of all first ids and of all second ids, in order of arrival."""
        return np.fromiter(self.first.values(), int), np.fromiter(self.second.values(), int)

    def arrange(self, sums: sparse.csr_array, sign: float) -> sparse.csr_array:
        """`sums` over first ids by second ids, plus `sign` times the transpose if shared."""
        first, second = self.slots()
        arranged = sums[first][:, second]
        return arranged + sign * arranged.T if self.shared else arranged
