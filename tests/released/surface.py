"""Lists what programs and templates can rely on, one line for each thing."""

import inspect
from dataclasses import fields, is_dataclass

import typer.main

import inferreg as ir
from inferreg.catalogue import CATALOGUE
from inferreg.cli.commands import app
from inferreg.report.render import template


def parameters(name, function):
    """A parameter that may be given by position is listed with that position."""
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(listed):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"parameter {name} {place} {parameter.name}{default}"


def public_members(cls):
    names = {*dir(cls), *(field.name for field in (fields(cls) if is_dataclass(cls) else ()))}
    return sorted(name for name in names if not name.startswith("_"))


def public_classes():
    """Those that inferreg exports, and those that its functions return."""
    data = ir.datasets.diabetes().head(40)
    return {
        **{n: getattr(ir, n) for n in ("Analysis", "LinearFit", "PenalizedFit", "SubsetFit")},
        "MixedFit": ir.MixedFit,
        "Note": ir.Note,
        "compare()": type(ir.compare("progression ~ bmi", data, models=["ols"])),
        "audit()": type(ir.audit("progression ~ bmi", data, repeats=2)),
        "proportion()": type(ir.proportion([0, 1])),
        "gaussian_mean()": type(ir.gaussian_mean([0, 1])),
    }


def names():
    for prefix, module in (("", ir), ("datasets.", ir.datasets), ("sklearn.", ir.sklearn)):
        for name in module.__all__:
            yield f"name {prefix}{name}"
            if inspect.isfunction(item := getattr(module, name)) or prefix or item is ir.Note:
                yield from parameters(prefix + name, item)
    for name, cls in public_classes().items():
        for member in public_members(cls):
            if inspect.isfunction(method := getattr(cls, member, None)):
                yield f"method {name}.{member}"
                yield from parameters(f"{name}.{member}", method)
            else:
                yield f"attribute {name}.{member}"


def flags():
    main = typer.main.get_command(app)
    for name, command in {"inferreg": main, **main.commands}.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield f"command {name} with {len(arguments)} arguments"
        for flag in (p for p in command.params if p not in arguments):
            takes = "nothing" if flag.is_flag else "a value"
            for spelling in (*flag.opts, *flag.secondary_opts):
                yield f"flag {name} {spelling} takes {takes}{', repeated' if flag.multiple else ''}"


def blocks():
    environment = template().environment
    yield from (f"template {name}" for name in environment.list_templates(["html", "css", "js"]))
    yield from (f"block {name}" for name in environment.get_template("base.html").blocks)


def notes():
    return (f"note {code}" for code in CATALOGUE)
