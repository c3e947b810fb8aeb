"""Write docs/api.md from the docstrings: python docs/make_api.py"""

import dataclasses
import inspect
from pathlib import Path

import jaxftrl as jf
from jaxftrl import comparator, grid, leader, learners, simulation
from jaxftrl.estimators import exact

RESULTS = [leader.Leader, learners.State, simulation.Run, comparator.Best, grid.Sweep]
MODULES = [
    jf.domains, jf.regularizers, jf.rates, jf.presets, jf.prediction, jf.bounds, jf.streams,
    jf.tuning, jf.plots, jf.estimators, exact,
]  # fmt: skip
# Methods that only the library's own modules call.
INTERNAL = {
    "bends_down", "best_fixed", "can_start_at", "checked_values", "clip", "cones", "effective",
    "embed", "extremes", "is_plain_arithmetic", "landmarks", "largest", "linearise", "misplaced",
    "pull_back", "recentre", "refuse_bad_data", "ridge_for", "rise_of_gram", "slacks", "smallest",
    "top_share", "with_explicit_inputs",
}  # fmt: skip


def signature(thing):
    if dataclasses.is_dataclass(thing) and thing is not jf.prediction.Observations:
        thing = thing.__init__
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    plain = [p.replace(annotation=p.empty) for p in parameters]
    return str(inspect.Signature(plain)).replace(repr(jf.prediction.squared), "squared")


def entry(name, thing):
    is_bare = inspect.isclass(thing) and (issubclass(thing, Warning) or thing is jf.Learner)
    lines = [f"### `{name}{'' if is_bare else signature(thing)}`", "", inspect.getdoc(thing), ""]
    for owner in inspect.getmro(thing) if inspect.isclass(thing) else ():
        if owner is thing or (owner.__name__.startswith("_") and "jaxftrl" in owner.__module__):
            for key, member in vars(owner).items():
                is_public = not key.startswith("_") and key not in INTERNAL
                if is_public and inspect.isfunction(member) and member.__doc__:
                    summary = " ".join(inspect.getdoc(member).split())
                    lines.append(f"- `{key}{signature(member)}`: {summary}")
    return "\n".join(lines).rstrip()


def members(module):
    own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        thing = getattr(module, name)
        if not name.startswith("_") and (inspect.isclass(thing) or inspect.isfunction(thing)):
            yield entry(name, thing)


def page():
    parts = ["# API reference", "Built from the docstrings by `python docs/make_api.py`."]
    parts += ["## `jaxftrl`", *members(jf), "## Results", *(entry(r.__name__, r) for r in RESULTS)]
    for module in MODULES:
        parts += [f"## `{module.__name__}`", inspect.getdoc(module), *members(module)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
