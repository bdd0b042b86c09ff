"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import base64
import fcntl
import json
import os
import select
import subprocess
import time
from pathlib import Path

import pytest

PATIENCE = 180
# For a test's own server. Every other name or address fails, so that a page can reach nothing else.
OWN_HOST = "test.localhost"
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-extensions",
         "--disable-dev-shm-usage", "--remote-debugging-pipe",
         f"--host-resolver-rules=MAP {OWN_HOST} 127.0.0.1, MAP * ~NOTFOUND"]
READ_TIMELINES = """async text => {
    const Trace = await import(location.href), tracks = {};
    const model = Trace.TraceModel.Model.createWithAllHandlers();
    await model.parse(JSON.parse(text).traceEvents);
    const parsed = model.parsedTrace(), {Meta, Renderer} = parsed.data ?? parsed;
    for (const [pid, process] of Renderer.processes)
        for (const thread of process.threads.values())
            tracks[`${Meta.processNames.get(pid).args.name}/${thread.name}`] = thread.entries
                .filter(entry => entry.dur)
                .map(entry => [entry.name, Renderer.entryToNode.get(entry).depth, entry.ts,
                               entry.ts + entry.dur]);
    return tracks;
}"""


class Browser:
    def __init__(self, folder: Path):
        commands, self.commands = os.pipe()
        self.answers, answers = os.pipe()
        own = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 10) for each in (commands, answers)]
        # Chromium takes descriptors 3 and 4, and as root it will not start in its sandbox.
        self.process = subprocess.Popen(
            ["bash", "-c", f'exec chromium "$@" 3<&{own[0]} 4>&{own[1]}', "chromium", *FLAGS,
             f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0), "about:blank"],
            pass_fds=own, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for each in (commands, answers, *own):
            os.close(each)
        self.unread, self.count, self.events, self.session = b"", 0, [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self) -> None:
        os.close(self.commands)  # which ends it
        self.process.wait(PATIENCE)
        os.close(self.answers)

    def receive(self) -> dict:
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], PATIENCE)[0], "Chromium does not answer"
            more = os.read(self.answers, 1 << 20)
            assert more, "Chromium has ended, or is not installed"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method: str, **params: object) -> dict:
        self.count += 1
        with open(self.commands, "w", closefd=False) as pipe:
            pipe.write(json.dumps({"id": self.count, "method": method, "params": params,
                                   **self.session}) + "\0")
        while (answer := self.receive()).get("id") != self.count:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, method: str) -> list[dict]:
        """The events of that name since the page was opened."""
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url: str, scheme: str = "light", width: int = 1280) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        answer = self.call("Page.navigate", url=url)
        assert "errorText" not in answer, answer
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression: str) -> object:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_for(self, condition: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not self.evaluate(f"Boolean({condition})"):
            assert time.monotonic() < deadline, self.evaluate("document.body.innerText")
            time.sleep(0.1)

    def texts(self, selector: str) -> list[str]:
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".map(element => element.textContent)")

    def boxes(self, selector: str) -> list[dict[str, float]]:
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".map(element => element.getBoundingClientRect().toJSON())")

    def screenshot(self, path: Path) -> None:
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        shot = self.call("Page.captureScreenshot", captureBeyondViewport=True,
                         clip=size | {"scale": 1})
        path.write_bytes(base64.b64decode(shot["data"]))

    def timelines(self, path: Path) -> dict[str, list[tuple[str, int, int, int]]]:
        """Trace Event JSON as DevTools' Performance panel reads it. For each "process/thread",
        the name, depth, start and end of each slice."""
        self.open("devtools://devtools/bundled/models/trace/trace.js")
        tracks = self.evaluate(f"({READ_TIMELINES})({json.dumps(path.read_text())})")
        return {name: [tuple(each) for each in slices] for name, slices in tracks.items()}


def browser_fixture():
    @pytest.fixture(scope="module")
    def browser(tmp_path_factory):
        started = Browser(tmp_path_factory.mktemp("chromium"))
        yield started
        started.close()
    return browser
