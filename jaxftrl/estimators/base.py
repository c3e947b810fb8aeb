"""The interface that the three estimators share."""

import contextlib
import importlib
import os
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxftrl.estimators import archive, certificate
from jaxftrl.estimators.inputs import Id, Schema
from jaxftrl.estimators.lazy import LazyLearner


class Predictions(NamedTuple):
    """One number for each row played, each prediction made before its row was learned."""

    target: np.ndarray
    prediction: np.ndarray
    offsets_alone: np.ndarray
    baseline: np.ndarray


class Estimator:
    """An online predictor for pairs of ids: Kalman-filtered offsets plus lazy log-det leaders."""

    kind: ClassVar[str]
    schema: ClassVar[Schema]
    metric: ClassVar[str] = "squared error"
    _id_names: ClassVar[tuple[str, ...]]
    _supervised: ClassVar[bool] = True  # River asks

    def __init__(self, learner: LazyLearner, **options: Any) -> None:
        self._learner = learner
        self._options = options | {"rank": learner.rank}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self._options.items())
        return f"{type(self).__name__}({options})"

    @property
    def rows(self) -> int:
        """The number of rows learned so far, those before a save included."""
        return self._learner.rounds

    def predict_one(self, x: Any = None, **ids: Id) -> float:
        """Predict the target of one pair, without learning. Unknown ids are welcome.

        Args:
            x: A mapping with the two ids under the names in the class's description, any other
                mapping of two ids in order, or a pair. The ids may come as keywords instead.
        """
        return self._learner.predict(self.schema.pair(ids or x))

    def learn_one(self, x: Any = None, y: Any = None, **ids: Id) -> None:
        """Learn that the pair `x`, given as for `predict_one`, has the target `y`."""
        self._learner.learn(self.schema.pair(ids or x), self.schema.target(y))

    def test_then_train(
        self, *table: Any, progress: Callable[[int], object] | None = None
    ) -> Predictions:
        """Predict each row and then learn it: `predict_one` and `learn_one`, compiled.

        All rows are checked first, so bad input leaves the model as it was.

        Args:
            *table: One DataFrame, mapping or array; or such a table of the pairs alone and then
                the targets; or three columns. A table's columns are taken by the names in the
                class's description, and otherwise in order.
            progress: Called now and then with the number of rows played since its last call,
                as `tqdm.update` expects.
        """
        first, second, values = self.schema.columns(*table)
        predictions = np.empty((len(values), 3))
        for block, played in self._learner.play(first, second, values):
            predictions[block] = played
            if progress is not None:
                progress(len(played))
        return Predictions(self._learner.rules.targets(np, values), *predictions.T)

    def ids(self) -> tuple[list[Id], list[Id]]:
        """The ids seen in the first and in the second place; the same twice for teams and nodes."""
        return list(self._learner.ids.first), list(self._learner.ids.second)

    def summary(self) -> dict[str, Any]:
        """Plain figures for all rows so far, ready for JSON.

        `score` is the test-then-train `metric` (None before any row), `offsets_alone` is the same
        without log-det, and `baseline` is that of the predictor in `baseline_name`. `certificate`
        is what the method of that name returns.
        """
        ids = self._learner.ids
        scores = map(self._score, self._learner.totals().errors.tolist())
        names = ["score", "offsets_alone", "baseline"]
        return {
            "kind": self.kind,
            "rows": self.rows,
            **dict(zip(self._id_names, [len(ids.first), len(ids.second)], strict=False)),
            "metric": self.metric,
            **dict(zip(names, scores, strict=True)),
            "baseline_name": "running mean" if self._learner.rules.centred else "always 0",
            "certificate": self.certificate(),
        }

    def certificate(
        self, trace_norm: float | None = None, offset_norm: float | None = None
    ) -> dict[str, Any]:
        """A proven bound on this run's regret in summed squared error.

        The comparator is the best fixed predictor in hindsight that adds up a constant in the
        range of the targets, offsets of Euclidean norm at most `offset_norm` for either place in
        the pair, and a matrix of trace norm at most `trace_norm`.

        Returns:
            `regret_bound`, the run's own `loss`, the two radii, and the class in words (`against`).
        """
        return certificate.certify(self._learner, trace_norm, offset_norm)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, atomically and with no pickle, for `load` to resume."""
        header, arrays = self._learner.state()
        archive.write(path, {"kind": self.kind, "options": self._options, **header}, arrays)

    def _score(self, squared_error: float) -> float | None:
        power = 0.5 if self.metric == "RMSE" else 1
        return (squared_error / self.rows) ** power if self.rows else None


# River's metrics accept only its own base class, and River is not a dependency.
with contextlib.suppress(ImportError):
    importlib.import_module("river.base").Regressor.register(Estimator)
