import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = """
from inferreg.compiled import kernel

@kernel
def twice(x):
    return 2 * x

assert twice(4) == 8
"""


def cached_after_a_run(folder, **variables):
    """The top folders that hold compiled code, after a module in `install` runs a kernel."""
    (folder / "install").mkdir()
    (folder / "install" / "module.py").write_text(SOURCE)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {name: str(folder / path) for name, path in variables.items()}
    subprocess.run([sys.executable, folder / "install" / "module.py"], env=environment, check=True)
    return {path.relative_to(folder).parts[0] for path in folder.rglob("*.nb[ic]")}


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's")
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"XDG_CACHE_HOME": "user"}, {"user"}),
        ({"XDG_CACHE_HOME": "user", "NUMBA_CACHE_DIR": "chosen"}, {"chosen"}),
        ({"XDG_CACHE_HOME": "install/module.py/unwritable"}, set()),
    ],
)
def test_compiled_kernels_never_go_into_the_install(tmp_path, variables, expected):
    assert cached_after_a_run(tmp_path, **variables) == expected


def test_a_small_least_squares_fit_does_not_load_numba():
    code = (
        "import sys, inferreg as ir; print(ir.mle('progression ~ .', ir.datasets.diabetes()));"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


SMALL_GROUPED = """
import sys, numpy as np, pandas as pd, inferreg as ir

rng = np.random.default_rng(0)
x, y = rng.standard_normal((4000, 200)), rng.standard_normal(4000)
a, b, c = (rng.integers(levels, size=4000) for levels in (900, 300, 5))
data = pd.DataFrame({"x": x[:, 0], "y": y + np.sin(a) + np.sin(b), "a": a, "b": b, "c": c})
ir.ols(X=x, y=y).table()
fit = ir.ols("y ~ x | a + b + c", data, cluster="a")
fit.table(), fit.diagnostics()
ir.ridge("y ~ x | a + b", data).table()
ir.mixed("y ~ x + (1 | a) + (1 | b)", data).table()
assert "numba" not in sys.modules
"""


def test_a_small_matrix_and_small_grouped_fits_do_not_load_numba():
    subprocess.run([sys.executable, "-c", SMALL_GROUPED], check=True)


def test_the_run_that_compiles_gives_the_digits_of_later_ones(tmp_path):
    code = (
        "import numpy as np, inferreg as ir; rng = np.random.default_rng(0);"
        "x = rng.standard_normal((200, 30)); y = x[:, :5].sum(axis=1) + rng.standard_normal(200);"
        "print(ir.lasso(X=x, y=y).table()['estimate'].tolist())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, later = (
        subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, check=True
        )
        for _ in range(2)
    )
    assert b"compiling" in first.stderr
    assert b"compiling" not in later.stderr
    assert first.stdout == later.stdout


HELPED = """
import helper
from inferreg.compiled import kernel

@kernel
def scaled(x):
    return helper.times(x)

print(scaled(4))
"""


def helped_run(folder, body="FACTOR * x", factor=2):
    """The kernel's answer. Its own file is written once; the others are written afresh."""
    if not (folder / "module.py").exists():
        (folder / "module.py").write_text(HELPED)
    imports = "from inferreg.compiled import part\nfrom constants import FACTOR"
    (folder / "helper.py").write_text(f"{imports}\n@part\ndef times(x): return {body}\n")
    (folder / "constants.py").write_text(f"FACTOR = {factor}\n")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", folder / "module.py"]
    return int(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def test_a_kernel_is_compiled_again_when_a_helper_or_its_constant_changes(tmp_path):
    assert helped_run(tmp_path) == 8
    assert helped_run(tmp_path, body="FACTOR + x") == 6
    assert helped_run(tmp_path, body="FACTOR + x", factor=5) == 9


def test_a_truncated_cache_is_made_again(tmp_path):
    helped_run(tmp_path)
    for kind in ("nbc", "nbi"):
        (path,) = tmp_path.rglob(f"*.{kind}")
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        assert helped_run(tmp_path) == 8
        assert path.stat().st_size > len(whole) // 2


@pytest.mark.parametrize(
    ("data", "formula"), [("diabetes", "progression ~ ."), ("penguins", "body_mass_g ~ .")]
)
def test_a_small_report_does_not_load_numba(data, formula):
    code = (
        f"import sys, inferreg as ir; ir.analyze({formula!r}, ir.datasets.{data}()).to_html();"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def from_other_folders(source, folder):
    """What a file's compiled functions read of other folders, which their cache does not watch."""
    tree = ast.parse(source)
    imports = (node for node in tree.body if isinstance(node, ast.ImportFrom))
    theirs = {
        name.name
        for node in imports
        if node.module.startswith("inferreg")
        and not node.module.startswith((folder, "inferreg.compiled"))
        for name in node.names
    }
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    kinds = {"kernel", "exact_kernel", "part", "exact_part"}
    compiled = (f for f in functions if kinds & set(map(ast.unparse, f.decorator_list)))
    nodes = (node for f in compiled for statement in f.body for node in ast.walk(statement))
    return theirs & {node.id for node in nodes if isinstance(node, ast.Name)}


def test_a_kernel_reads_only_from_its_own_folder():
    fault = "from inferreg.arrays import EPS\n@kernel\ndef f(): return EPS"
    assert from_other_folders(fault, "inferreg.solvers") == {"EPS"}
    root = Path(__file__).parents[1]
    for path in (root / "inferreg").rglob("*.py"):
        folder = ".".join(path.relative_to(root).parent.parts)
        assert not from_other_folders(path.read_text(encoding="utf-8"), folder), path
