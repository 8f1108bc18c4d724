"""A result as one HTML page, which needs no other file, no script and no network."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from os import PathLike
from pathlib import PurePath
from typing import Any

from radjax.results.estimates import describe
from radjax.results.plots import figure_of, plot_residuals
from radjax.results.posterior import Posterior
from radjax.runtime.files import replacing

# Should any markup ever slip through, this still keeps it from running or fetching anything.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem; margin: 0 }
h2 { font-size: 1.15rem; margin: 2rem 0 .6rem; padding-bottom: .2rem; border-bottom: 1px solid #ccc }
header p { margin: .2rem 0 1rem; color: #555 }
img { display: block; max-width: 100%; margin: 1rem auto; break-inside: avoid }
.table { overflow-x: auto; margin: .8rem 0 }
table { border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.1rem .2rem 0; text-align: left; vertical-align: top }
th { font-weight: 600 }
td { white-space: pre-line }
thead th { border-bottom: 1px solid #888 }
thead + tbody td { white-space: nowrap }
tbody th { font-weight: 400; color: #555 }
.warning { border-left: 4px solid #D55E00; background: #fdf1e8; padding: .5rem .8rem }
"""


type Sections = dict[str, list[str]]
"""Pieces of HTML under each title. Their text has passed through `tag` or `picture`, which escape it."""


def write_report(result: Posterior, body: Sections, path: str | PathLike) -> None:
    page = render(result, body)
    with replacing(path) as temporary:
        # A file's name can hold bytes that are not text.
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def sections(result: Posterior, plot: Callable, further: Mapping[str, Callable]) -> Sections:
    """Those that every result has, the findings first."""
    settings = dict(result.settings)
    notes = settings.pop("notes", [])
    likely = [(count, p) for count, p in enumerate(result.count_probabilities) if p >= 0.0005]
    shared = [
        [result.label(name).replace("_", " "), *describe(value)] for name, value in result.shared.items()
    ]
    evidence = {
        "log evidence": f"{result.log_evidence:.2f} ± {result.log_evidence_error:.2f}",
        "information gain": f"{result.information_gain:z.1f} nats",
    }
    return {
        f"{result.noun.capitalize()}s": [
            *map(_grid, result.tables()),
            _grid(
                [["count", *(str(k) for k, _ in likely)], ["probability", *(f"{p:.3f}" for _, p in likely)]]
            ),
            picture(figure_of(plot), f"Map: {result.headline()}"),
            *(picture(figure_of(draw), description) for description, draw in further.items()),
        ],
        "Fit check": [
            facts(result.fit) if result.fit else tag("p", "This model has no fit check."),
            picture(figure_of(lambda ax: plot_residuals(result, ax), (7.5, 2.8)), "Residuals")
            if "residual" in result.observed
            else "",
        ],
        "Shared parameters": [_grid([["parameter", "mean ± sd", "95% interval"], *shared]) if shared else ""],
        "Input": [tag("p", note) for note in notes],
        "Settings": [facts(settings, digits=8)],  # Degrees need them.
        "Diagnostics": [facts(evidence | result.diagnostics)],
    }


def render(result: Posterior, body: Sections) -> str:
    """The page, which opens with the headline."""
    source = next((str(result.settings[key]) for key in ("survey", "voltages") if key in result.settings), "")
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            tag("title", f"{PurePath(source).name or 'radjax'}: {result.headline()}"),
            f"<style>{STYLE}</style>",
            f"<header>{tag('h1', result.headline())}{tag('p', source)}</header>",
            *(tag("p", remark) for remark in result.remarks()),
            *(tag("p", warning, ' class="warning"') for warning in result.warnings),
            *(
                f"<section>{tag('h2', title)}{''.join(parts)}</section>"
                for title, parts in body.items()
                if any(parts)
            ),
            "</html>\n",
        ]
    )


def tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(text)}</{name}>"


def _grid(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its header."""
    head = "".join(tag("th", cell) for cell in rows[0])
    body = "".join(f"<tr>{''.join(tag('td', cell) for cell in row)}</tr>" for row in rows[1:])
    return f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def facts(items: Mapping[str, Any], digits: int = 4) -> str:
    rows = "".join(
        f"<tr>{tag('th', name)}{tag('td', _text(value, digits))}</tr>" for name, value in _flattened(items)
    )
    return f'<div class="table"><table>{rows}</table></div>' if rows else ""


def _flattened(items: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in items.items():
        name = prefix + key.replace("_", " ")
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}: ")
        else:
            yield name, value


def _text(value: Any, digits: int) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.2f}" if 1000 <= abs(value) < 1e12 else f"{value:.{digits}g}"
    if isinstance(value, list | tuple):
        items = (
            ("({})" if isinstance(item, list | tuple) else "{}").format(_text(item, digits)) for item in value
        )
        return ", ".join(items) or "none"
    return str(value)


def picture(figure: Any, description: str) -> str:
    image, dpi = io.BytesIO(), 170
    figure.savefig(image, format="png", dpi=dpi)
    data = base64.b64encode(image.getvalue()).decode()
    width = round(100 * figure.get_figwidth())
    return f'<img width="{width}" alt="{escape(description)}" src="data:image/png;base64,{data}">'
