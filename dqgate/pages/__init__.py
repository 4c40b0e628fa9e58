"""Renders dqgate's HTML: `check`'s report, the backtest and the site, in one look and with one set of charts.

A page is whole in itself, and its content security policy lets it fetch nothing. Every value that a template
prints is escaped, so users' text stays text.
"""

from __future__ import annotations

import base64
import hashlib
import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from dqgate.terminal import counted, number, printable, score

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> str:
    page = _environment().get_template(template).render(values)
    # Character references read the same whatever encoding the output is redirected in.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
    )
    environment.filters |= {"counted": counted, "moment": moment, "number": number, "score": score}
    style, script = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("style.css", "site.js"))
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment


def _shown(value: object) -> object:
    """Spells out control characters, some of which would reverse the text around them. Line breaks stay."""
    if type(value) is not str or value.isprintable():
        return value
    return re.sub(r"[^\n\t]+", lambda line: printable(line[0]), value)
