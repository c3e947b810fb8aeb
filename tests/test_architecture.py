import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_run_down_the_documented_layers():
    table = (ROOT / "docs/architecture.md").read_text("utf-8").split("## The solvers")[0]
    rows = [line.split("|")[2] for line in table.splitlines() if line.startswith("| ")]
    depth = {name: k for k, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}
    for path in ROOT.glob("jaxftrl/**/*.py"):
        name = path.relative_to(ROOT).parts[1].removesuffix(".py")
        if not name.startswith("__"):
            imports = re.findall(r"from jaxftrl(?:\.(\w+)| import (\w+))", path.read_text("utf-8"))
            assert all(depth[a or b] >= depth[name] for a, b in imports), path


def test_importing_changes_no_jax_setting():
    program = (
        "import jax; before = dict(jax.config.values)\n"
        "from jaxftrl import *\n"
        "assert all(jax.config.values[name] == before[name] for name in before)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
