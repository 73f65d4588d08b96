"""The commands. Each imports the library only once it runs, so that --help is quick."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.resources import files
from typing import TYPE_CHECKING, Annotated, Any

import typer
import typer.core

from inferreg import __version__
from inferreg.catalogue import OF_THE_REQUEST
from inferreg.cli import flags
from inferreg.cli.terminal import DISAGREEMENT, exit_status, say, working, write
from inferreg.formatting import listing
from inferreg.notes import InferregError, Note, addressing, remark
from inferreg.options import declared as group
from inferreg.options.declared import split
from inferreg.options.public import refuse_foreign
from inferreg.registry import MODELS, TABLES
from inferreg.results.output import Contents, check_target, is_for_word, made_folder, write_texts

if TYPE_CHECKING:
    from inferreg.results.records import Results

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A file, a folder of files, or - for stdin.")
]
Saved = Annotated[str, typer.Argument(metavar="RESULTS", help="A file saved with --json.")]
Page = Annotated[
    str,
    typer.Option("-o", "--output", metavar="FILE", help="The report: .html, or .docx for Word."),
]
_PAGE = "report.html"
Json = Annotated[str | None, typer.Option("--json", metavar="FILE", help="Also save the results.")]
Export = Annotated[
    str | None,
    typer.Option("--export", metavar="DIR", help="Also write each chart and table to this folder."),
]
Format = Annotated[
    str, typer.Option("--format", metavar="NAME", help="text, csv, json, markdown, latex or html.")
]


class _Command(typer.core.TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Another tool's name for an option is answered with ours."""
        named = (word.partition("=")[0] for word in args if word.startswith("--"))
        with exit_status(), addressing("shell"):
            refuse_foreign(word[2:].replace("-", "_") for word in named)
        return super().parse_args(ctx, args)


def _command(*groups: str) -> Callable[[Callable[..., None]], None]:
    """Register a command, with the flags of `groups` standing in for its `**options`."""

    def register(function: Callable[..., None]) -> None:
        declared = list(inspect.signature(function).parameters.values())[:-1]
        compares = group.COMPARISON in groups
        added = [flag for name in groups for flag in flags.parameters(name, compares)]
        parameters = declared + added

        def run(**given: Any) -> None:
            with exit_status():
                function(**flags.keywords(given))

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__, cls=_Command, help=function.__doc__)(run)

    return register


def _show_version(wanted: bool) -> None:
    if wanted:
        write(f"inferreg {__version__}\n")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """From a data file to a checked regression report. Start with: inferreg demo"""


def _finish(results: "Results", written: list[str], notes: Iterable[Note] = ()) -> None:
    """The answer comes first."""
    from inferreg.report.summary import summarize

    summary = summarize(results)
    write("\n".join(summary.lines(cautions=False)) + "\n")
    for note in notes:
        say(note)
    say(f"Wrote {listing(written)}.")
    if not summary.agrees:
        raise typer.Exit(DISAGREEMENT)


def _writer(output: str, templates: str | None) -> Callable[..., str | bytes]:
    """From results, a title and sections to the file. A mistake shows before the work is done."""
    if not is_for_word(output):
        from inferreg.report.outputs.page import render, template

        template(templates)
        return partial(render, folder=templates)
    if templates is not None:
        raise InferregError("--templates is for a page, and not for a Word file.")
    from inferreg.report.outputs.word import report_docx

    return report_docx


def _report(
    data: str, output: str, json: str | None, export: str | None, command: str = "", **options: Any
) -> None:
    inputs = [name for name in (data, options.get("test")) if name]
    folder = None if export is None else made_folder(export, inputs)
    written = [output, *([] if json is None else [json])]
    if len({check_target(name, inputs).resolve() for name in written}) < len(written):
        raise InferregError("-o and --json name the same file. Give each its own.")
    with working(options.pop("scheduler", None)):
        written_as = _writer(output, options.pop("templates", None))
        from inferreg.analysis.saved import as_asked
        from inferreg.analysis.steps import run_analysis
        from inferreg.report.messages import with_places
        from inferreg.report.outputs.files import report_files
        from inferreg.report.summary import worst_first
        from inferreg.results.storage import to_json

        load_charts = partial(import_module, "inferreg.report.document")
        results = as_asked(run_analysis(*split({"data": data, **options}), load_charts)[0])
        if command:
            results = replace(results, provenance=replace(results.provenance, command=command))
        texts: Contents = {output: written_as(results, None, ())}
        texts |= {} if json is None else {json: to_json(results)}
        write_texts((report_files(results, (), folder) if folder else {}) | texts, inputs)
    # Of the lesser notes, only those on the data and the request. The page has them all.
    notes = [n for n in results.notes if n in results.data.notes or n.code in OF_THE_REQUEST]
    notes = list(dict.fromkeys([*worst_first(results), *notes]))
    said = (replace(note, message=with_places(results, note.message, note.rows)) for note in notes)
    _finish(results, [*written, *filter(None, [export])], said)


@_command(group.PAGE)
def demo(output: Page = _PAGE, json: Json = None, export: Export = None, **options: Any) -> None:
    """Write the report for a bundled study of 442 diabetes patients."""
    data = str(files("inferreg.datasets") / "diabetes.csv")
    options = {"title": "What goes with the progression of diabetes?"} | options
    _report(data, output, json, export, "inferreg demo", formula="progression ~ .", **options)


_FITTING = (group.QUESTION, group.INFERENCE, group.PENALTY)


@_command(*_FITTING, group.COMPARISON, group.AUDIT, group.REPORT, group.PAGE, group.FILE)
def report(
    data: Data, output: Page = _PAGE, json: Json = None, export: Export = None, **options: Any
) -> None:
    """Fit, check and compare the models, and write a report."""
    _report(data, output, json, export, **options)


_MODEL = f"Any of {listing(MODELS, len(MODELS))}; several go side by side."
_MODEL += " Default: the first that suits the formula."
_SHOW = f"Another table, of {listing(TABLES, len(TABLES))}."
_SIGMA = "The noise's deviation, if known, for intervals after selection."
_FOCUS = "The terms of interest, for --show bootstrap, double_selection or debiased."
_RULES = "'min' or '1se', for the --models. Repeat it to compare the two."
_DRAWS = "The bootstrap's draws. Default: 999."
_PREDICTOR = "By default, the recommended one."
_INTERVAL = "auto (the kind that held best), mean, observation, conformal or conformal_scaled."
_WEIGHTS = "The new rows' weights."
_UNSEEN = group.OPTIONS["unseen"].help


@_command(*_FITTING, flags.EFFECTS, group.SEARCH, group.FILE)
def fit(
    data: Data,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_MODEL)] = None,
    format: Format = "text",
    show: Annotated[str | None, typer.Option(metavar="TABLE", help=_SHOW)] = None,
    sigma: Annotated[float | None, typer.Option(metavar="SD", help=_SIGMA)] = None,
    focus: Annotated[list[str] | None, typer.Option(metavar="TERM", help=_FOCUS)] = None,
    draws: Annotated[int | None, typer.Option(metavar="N", help=_DRAWS)] = None,
    **options: Any,
) -> None:
    """Fit a model and print its table."""
    with working(options.pop("scheduler", None)) as notes:
        from inferreg.cli.tables import fit_text

        options |= {"data": data, "sigma": sigma, "focus": focus, "draws": draws}
        text = fit_text(model, format, show, options, notes)
    write(text)


@_command(group.QUESTION, group.COMPARISON, group.FILE)
def compare(
    data: Data,
    format: Format = "text",
    rule: Annotated[list[str] | None, typer.Option("--rule", metavar="RULE", help=_RULES)] = None,
    **options: Any,
) -> None:
    """Print each model's or formula's held-out error, and whether the differences are real."""
    with working(options.pop("scheduler", None)) as notes:
        from inferreg.cli.tables import comparison_text

        text = comparison_text(format, rule or [], {"data": data, **options}, notes)
    write(text)


@_command(group.FILE)
def predict(
    results: Saved,
    new: Annotated[str, typer.Argument(metavar="NEW_DATA", help="The rows to predict.")],
    model: Annotated[str | None, typer.Option(metavar="NAME", help=_PREDICTOR)] = None,
    interval: Annotated[str | None, typer.Option(metavar="KIND", help=_INTERVAL)] = None,
    level: Annotated[float, typer.Option(metavar="LEVEL", help="The intervals' level.")] = 0.95,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help=_WEIGHTS)] = None,
    unseen: Annotated[str | None, typer.Option(metavar="KIND", help=_UNSEEN)] = None,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="FILE", help="A CSV file, in place of stdout."),
    ] = None,
    **options: Any,
) -> None:
    """Predict new rows from saved results, as CSV."""
    if output is not None:
        check_target(output, [results, new])
    with working() as notes:
        from inferreg.analysis.saved import load_results, saved_predictor
        from inferreg.cli.tables import prediction_text
        from inferreg.results.storage import damage_in

        saved, read = load_results(results), options.get("read")
        with damage_in(results):
            predictor = saved_predictor(saved, model, interval)
            table, said = predictor.table(new, interval, level, weights, read, unseen)
        text = prediction_text(table, interval is not None)
        notes += said
        if interval is None and level != group.DEFAULTS["level"]:
            notes.append(remark("option_unused", "--level is not used without --interval."))
    if output is None:
        write(text)
    else:
        write_texts({output: text}, [results, new])


@_command(group.PAGE)
def render(results: Saved, output: Page = _PAGE, export: Export = None, **options: Any) -> None:
    """Write the report again from saved results, without the data."""
    folder = None if export is None else made_folder(export, [results])
    check_target(output, [results])
    with working():
        from inferreg.analysis.saved import as_asked, load_results
        from inferreg.report.outputs.files import report_files
        from inferreg.results.storage import damage_in

        written_as, saved = _writer(output, options.pop("templates", None)), load_results(results)
        asked = group.checked(**options)
        with damage_in(results):
            saved = as_asked(saved, options.get("show_rows"))
            page = written_as(saved, asked.title, asked.sections)
            files = report_files(saved, asked.sections, folder) if folder else {}
        write_texts(files | {output: page}, [results])
    _finish(saved, [output, *filter(None, [export])])
