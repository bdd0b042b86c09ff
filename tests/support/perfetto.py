"""Perfetto's own web interface, served from the cache, which opens a file as a user would."""

import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.browser import OWN_HOST, Browser
from tests.support.paths import CACHE

FOLDER = CACHE / "perfetto"
CHOOSER = "document.querySelector('input.trace_file')"
IS_DRAWN = "globals.state.engine?.ready && document.querySelector('.track-group-panel')"
QUERY = """async sql => {
    const result = await [...globals.engines.values()][0].query(sql), rows = [];
    for (const row = result.iter({}); row.valid(); row.next())
        rows.push(result.columns().map(name => row.get(name))
            .map(value => typeof value == 'bigint' ? Number(value) : value));
    return rows;
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class Perfetto:
    def __init__(self, browser: Browser, port: int):
        self.browser, self.url = browser, f"http://{OWN_HOST}:{port}/"

    def load(self, path: Path) -> None:
        """Fails if the import counted an error or lost anything."""
        self.browser.open(self.url)
        self.browser.wait_for(CHOOSER)
        chooser = self.browser.call("Runtime.evaluate", expression=CHOOSER)["result"]
        self.browser.call("DOM.setFileInputFiles", files=[str(path)], objectId=chooser["objectId"])
        self.browser.wait_for(IS_DRAWN)
        assert self.query("SELECT name FROM stats WHERE severity != 'info' AND value") == []

    def query(self, sql: str) -> list[list]:
        return self.browser.evaluate(f"({QUERY})({json.dumps(sql)})")

    def timelines(self, path: Path) -> dict[str, list[tuple[str, int, int, int]]]:
        """As Browser.timelines()."""
        self.load(path)
        tracks: dict[str, list] = {}
        for track, *rest in self.query("""
                SELECT process.name || '/' || thread.name AS track, slice.name, depth,
                       ts / 1000 AS start, (ts + dur) / 1000 AS finish
                FROM slice JOIN thread_track ON track_id = thread_track.id
                JOIN thread USING (utid) JOIN process USING (upid)
                WHERE dur != 0 ORDER BY ts, depth"""):
            tracks.setdefault(track, []).append(tuple(rest))
        return tracks


def perfetto_fixture():
    @pytest.fixture(scope="module")
    def perfetto(browser):
        if not FOLDER.exists():
            pytest.skip("Perfetto is not in the cache; 'make deps' fetches it through micromamba")
        handler = functools.partial(QuietHandler, directory=FOLDER)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield Perfetto(browser, server.server_port)
            server.shutdown()
    return perfetto


def viewer_fixture():
    @pytest.fixture(params=["perfetto", "devtools"])
    def viewer(request):
        """Each of the two programs that draw Trace Event JSON."""
        return request.getfixturevalue({"devtools": "browser"}.get(request.param, request.param))
    return viewer
