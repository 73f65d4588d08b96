import ast
import inspect
import re
import tomllib
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from inferreg.analysis.steps import STEPS
from inferreg.registry import MODELS
from inferreg.results.records import Results

ROOT = Path(__file__).parents[1]
FILES = sorted((ROOT / "inferreg").rglob("*.py"))
LAYERS = [
    "options", "results", "data", "moments", "solvers", "tuning", "inference", "crosscheck",
    "models", "fits", "studies", "report", "analysis", "datasets", "cli", "sklearn", "__init__",
    "__main__",
]  # fmt: skip


def layer(path):
    return path.relative_to(ROOT / "inferreg").parts[0].removesuffix(".py")


@cache
def nodes(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def places(test):
    """Each 'file:line' in the package whose node passes the test."""
    return [f"{p.name}:{node.lineno}" for p in FILES for node in nodes(p) if test(node, p)]


def imports(path):
    for node in nodes(path):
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
    assert used == {"report", "results", "options"}


@pytest.mark.parametrize(
    ("library", "home"),
    [
        ("statsmodels", "crosscheck"),
        ("pyreadstat", "data"),
        ("sklearn", "sklearn"),
        ("matplotlib", "report analysis fits"),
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


def test_no_module_reads_anothers_private_names():
    @cache
    def defined(path):
        functions = {node.name for node in nodes(path) if isinstance(node, ast.FunctionDef)}
        return functions | {n.target.id for n in nodes(path) if is_field(n)}

    def trespasses(node, path):
        if isinstance(node, ast.ImportFrom):
            return any(re.match("_[^_]", alias.name) for alias in node.names)
        if not isinstance(node, ast.Attribute) or not re.match("_[^_]", node.attr):
            return False
        return ast.unparse(node.value) != "self" and node.attr not in defined(path)

    assert places(trespasses) == []


def is_field(node):
    return isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)


def test_no_record_has_a_field_of_any():
    def untyped(node, path):
        fields = filter(is_field, node.body) if isinstance(node, ast.ClassDef) else ()
        return any(ast.unparse(field.annotation) == "Any" for field in fields)

    assert places(untyped) == []


def test_text_is_not_multiplied():
    def is_text(node):
        return isinstance(node, ast.JoinedStr) or type(getattr(node, "value", None)) is str

    def multiplies(node, path):
        product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        return product and (is_text(node.left) or is_text(node.right))

    assert places(multiplies) == []


def test_a_models_name_is_spelt_only_where_that_model_is_meant():
    """The audit's methods are named after the models that they use, as is a step."""
    spelt = {
        path.relative_to(ROOT / "inferreg").as_posix()
        for path in FILES
        if any(isinstance(node, ast.Constant) and node.value in MODELS for node in nodes(path))
    }
    public = {"__init__.py", "fits/functions.py", "sklearn.py"}
    audit = {"studies/audit/simulation.py", "report/sections/audit.py"}
    other_senses = {"data/cells/raw.py", "data/design/time_order.py"}  # of "mixed"
    other_senses.add("inference/diagnostics/verdicts.py")
    assert spelt == {"registry.py", "analysis/steps.py", *public, *audit, *other_senses}


def test_the_saved_format_is_made_of_its_own_records():
    def records(kind):
        parts = get_args(kind)
        if inspect.isclass(kind) and is_dataclass(kind):
            if kind in found:
                return
            found.add(kind)
            parts = get_type_hints(kind).values()
        for part in parts:
            records(part)

    found = set()
    records(Results)
    homes = {kind.__module__ for kind in found}
    own = ("records", "predictive", "statements", "grouped", "rows")
    assert homes == {f"inferreg.results.{name}" for name in own}


def test_a_step_takes_only_what_earlier_steps_gave():
    given = ["request", "asked"]
    for step in STEPS:
        assert set(step.inputs) <= set(given), step.gives
        assert step.gives not in given
        given.append(step.gives)
