import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FILES = sorted((ROOT / "inferreg").rglob("*.py"))
LAYERS = [
    "data", "moments", "solvers", "tuning", "inference", "models", "studies", "results", "report",
    "analysis", "datasets", "cli", "sklearn", "__init__", "__main__",
]  # fmt: skip


def layer(path):
    return path.relative_to(ROOT / "inferreg").parts[0].removesuffix(".py")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def layers_used(path):
    return {name[1] for name in imports(path) if name[0] == "inferreg" and name[1] in LAYERS}


def test_a_layer_imports_only_from_those_before_it():
    for path in FILES:
        allowed = LAYERS[: LAYERS.index(layer(path)) + 1] if layer(path) in LAYERS else []
        assert layers_used(path) <= set(allowed), path


def test_the_report_sees_only_results():
    used = set().union(*(layers_used(path) for path in FILES if layer(path) == "report"))
    assert used == {"report", "results"}


@pytest.mark.parametrize(
    ("library", "home"),
    [
        ("statsmodels", "studies"),
        ("formulaic", "data"),
        ("sklearn", "sklearn"),
        ("matplotlib", "report analysis"),
        ("jinja2", "report"),
    ],
)
def test_a_library_stays_in_its_layer(library, home):
    users = {layer(path) for path in FILES if any(name[0] == library for name in imports(path))}
    assert users == set(home.split())


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in FILES}
    assert set(listed) == found | {"inferreg_templates"}
