"""A run's summary in words and columns, for people. `--json` prints the same figures."""

from typing import Any

_COUNTED = ("rows", "users", "items", "teams", "nodes")


def describe(summary: dict[str, Any]) -> str:
    """The summary as paragraphs: what was read, the scores, the regret and what was found."""
    paragraphs = [_input(summary), _scores(summary), _regret(summary), _findings(summary)]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _input(summary: dict[str, Any]) -> list[str]:
    lines = [", ".join(f"{summary[noun]:,} {noun}" for noun in _COUNTED if noun in summary)]
    if summary["played"] != summary["rows"]:
        lines[0] += f" ({summary['played']:,} rows in this run, the rest before it)"
    if summary["columns"]:
        roles = (f"{role} = {name}" for role, name in summary["columns"].items())
        order = "" if "time" in summary["columns"] else "; played in the file's order"
        lines.append(f"Columns: {', '.join(roles)}{order}")
    return lines


def _scores(summary: dict[str, Any]) -> list[str]:
    if not summary["rows"]:
        return []
    scores = {
        "log-det": summary["score"],
        "offsets alone": summary["offsets_alone"],
        summary["baseline_name"]: summary["baseline"],
    }
    return [
        f"Test-then-train {summary['metric']}",
        *(f"  {name:<15}{score:#.5g}" for name, score in scores.items()),
    ]


def _regret(summary: dict[str, Any]) -> list[str]:
    proof = summary["certificate"]
    bound, loss = f"{proof['regret_bound']:,.6g}", f"of a summed loss of {proof['loss']:,.6g}"
    against = f"  against {proof['against']}"
    if "regret" not in summary:
        return [f"Regret at most {bound}, {loss}", against]
    return [
        f"Regret {summary['regret']:,.6g} (bound {bound}), {loss}",
        against,
        f"Largest gap of a leader {summary['largest_gap']:.2g}; "
        f"gap of the best in hindsight {summary['regret_gap']:.2g}",
    ]


def _findings(summary: dict[str, Any]) -> list[str]:
    if "cut_weight" in summary:
        small, large = sorted(summary["side_sizes"])
        return [f"Cut weight {summary['cut_weight']:,.10g}, between {small:,} and {large:,} nodes"]
    if "ranking" in summary:
        return _listing("Strongest teams, by margin over an average team", summary["ranking"])
    if "recommendations" in summary:
        return _listing("Best unrated items, by predicted rating", summary["recommendations"])
    return []


def _listing(title: str, entries: list[dict[str, Any]]) -> list[str]:
    pairs = [(str(name), value) for name, value in map(dict.values, entries)]
    width = max((len(name) for name, _ in pairs), default=0)
    lines = (f"{n:>4}  {name:<{width}}  {value:6.3f}" for n, (name, value) in enumerate(pairs, 1))
    return [title, *lines]
