"""The pages of `view`: every row of a run, and the run's report with its links leading there."""

import re
import zlib
from pathlib import Path
from typing import Any

from aiohttp import web
from markupsafe import Markup

from pipeline.viewer.listing import MARKS, Entry, Query, lay_out_markdown
from pipeline.viewer.search import RowFinder
from pipeline.viewer.section import DATA_START, END, START, STATIC, pack, read_asset, script, unpack
from pipeline.web.server import PageServer

MAX_ROWS_AT_ONCE = 1000
MAX_MARKDOWN_CHARS = 300_000  # of one row; a longer one is shown as it was written

# The report has its style and its scripts inline. Its own policy, which applies too, says which may run.
REPORT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; font-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_ROWS_ELSEWHERE = (
    '<section id="rows"><h2>Rows</h2><p><a href="#rows">Search and filter every row of this run</a></p></section>'
)
_LINK_TO_ROWS = re.compile(r'(<a [^<>]*href=")#rows(?=["?])')  # users' text has no bare `<`
_SECTION = re.compile(f"{START}.*?{re.escape(DATA_START)}(?P<data>.*?)</script>.*?{END}", re.DOTALL)


def rows_server(title: str, finder: RowFinder, report_file: Path, port: int) -> PageServer:
    site = _Site(title, finder, report_file)
    routes = [web.get("/", site.page), web.get("/rows.js", site.script), web.get("/rows", site.rows)]
    return PageServer([*routes, web.get("/report.html", site.report)], STATIC, port)


class _Site:
    def __init__(self, title: str, finder: RowFinder, report_file: Path) -> None:
        self._title = title
        self._finder = finder
        self._report = report_file.read_text(encoding="utf-8", errors="replace") if report_file.is_file() else None
        self._prompts = _prompts_in(self._report or "")

    async def page(self, request: web.Request) -> web.Response:
        listings = [listing.describe() for listing in self._finder.listings]
        data = pack({"hasText": self._finder.text.with_text, "listings": listings})
        page = Markup(read_asset("view.html")).format(
            title=self._title,
            report=Markup('<a href="report.html">Read the report</a>' if self._report else ""),
            rows=Markup(f"{read_asset('rows.html')}{DATA_START}{data}</script>"),
        )
        return web.Response(text=page, content_type="text/html")

    async def script(self, request: web.Request) -> web.Response:
        return web.Response(text=script(), content_type="text/javascript")

    async def rows(self, request: web.Request) -> web.Response:
        given: dict[str, Any] = {name: request.query.get(name) for name in Query._fields}
        query = Query(**given)
        if query.show not in (None, *MARKS):
            raise web.HTTPBadRequest(text=f"`show` must be one of: {', '.join(MARKS)}.")
        count = min(_whole_number(request, "count"), MAX_ROWS_AT_ONCE)
        found = self._finder.find(query, _whole_number(request, "from"), count)
        if query.row is not None:
            for entry in found.entries:
                self._complete(entry)
        return web.json_response(found._asdict())

    async def report(self, request: web.Request) -> web.Response:
        if self._report is None:
            raise web.HTTPNotFound(text="This run directory has no report.html.")
        page, has_rows = _SECTION.subn(_ROWS_ELSEWHERE, self._report)
        if has_rows:
            page = _LINK_TO_ROWS.sub(r"\1./#rows", page)
        return web.Response(text=page, content_type="text/html", headers={"Content-Security-Policy": REPORT_POLICY})

    def _complete(self, entry: Entry) -> None:
        lay_out_markdown(entry, MAX_MARKDOWN_CHARS)
        for judge in entry["judges"]:
            if prompt := self._prompts.get(_key(entry, judge)):
                judge["prompt"] = prompt


def _prompts_in(report: str) -> dict[tuple[str, ...], str]:
    """Return the prompts in a report, by row and judge. A run directory keeps no others."""
    held = _SECTION.search(report)
    try:
        entries = unpack(held["data"])["entries"] if held else []
    except (ValueError, LookupError, OSError, EOFError, zlib.error):  # a damaged report
        return {}
    return {_key(entry, judge): judge["prompt"] for entry in entries for judge in entry["judges"] if "prompt" in judge}


def _key(entry: Entry, judge: dict[str, Any]) -> tuple[str, ...]:
    return entry["rubric"], entry["corpus"], entry["id"], judge["name"]


def _whole_number(request: web.Request, name: str) -> int:
    text = request.query.get(name, "")
    if not re.fullmatch("[0-9]{1,15}", text):
        raise web.HTTPBadRequest(text=f"`{name}` must be a whole number.")
    return int(text)
