"""Every output tells an uncertain branch from a certain one, and a TSX abort from an interrupt."""

import json
import re

import pytest

from tests.cli.examples import pairs_of_brstack, query
from tests.scripts.runner.case import Run
from tests.scripts.runner.script import read_script
from tests.support import lbrdump

# The way through `doubtful` is uncertain: the file has a nop for that call, which fits as well.
SCRIPT = """
@args --image {file}@0
@memory
start:  xbegin fallback
.work:  nop
fallback:
.site:  .ifdef file
        .byte 0x0f, 0x1f, 0x44, 0, 0
        .else
        call doubtful
        .endif
        jmp shared
doubtful:
        jmp shared
shared: call certain
        ud2
certain: nop
.last:  jz .trap
.trap:  ud2
        .fill 128, 1, 0x90
@pt start(start) tsx.begin fup(start) tsx.abort fup(.work) tip(fallback) tnt(t)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory) -> Run:
    folder = tmp_path_factory.mktemp("marks")
    (folder / "script").write_text(SCRIPT)
    (case,) = read_script(folder / "script")
    run = Run(case, folder)
    for directive in case.directives:
        run.follow(directive)
    return run


def lines_with(text: str, *words: str) -> list[str]:
    return [line for line in text.splitlines() if all(word in line for word in words)]


@pytest.mark.parametrize("options", [[], ["--all"], ["--around", "doubtful"], ["--calls"]])
def test_text(run, options):
    text = lbrdump.text(*options, *run.arguments)
    into_doubtful = re.findall(r"^ .*(?:->|\]) doubtful .*", text, re.M)
    into_certain = re.findall(r"^ .*(?:->| ) certain\b.*", text, re.M)
    assert into_doubtful and all("uncertain" in line for line in into_doubtful), text
    assert into_certain and not any("uncertain" in line for line in into_certain), text
    assert "tsx_abort" in text and "interrupt" not in text


def test_the_call_stack_and_the_verdict(run):
    assert "< shared < [uncertain] fallback" in run.report
    verdict = run.answer["verdict"]
    assert [frame.get("uncertain") for frame in verdict["call_stack"]] == [None, True]
    assert "branches marked uncertain" in json.dumps(verdict)


def test_json(run):
    trace = lbrdump.trace_of(run.answer, "pt")
    assert [(branch["type"], "uncertain" in branch) for branch in trace["branches"]] == \
        [("tsx_abort", False), ("call", True), ("jmp", True), ("call", False), ("jcc", False)]
    assert [call["to"]["symbol"] for call in trace["calls"] if "uncertain" in call] == \
        ["doubtful", "shared"]


def test_html(run, tmp_path):
    lbrdump.text("report", "-o", tmp_path / "report.html", *run.arguments)
    page = (tmp_path / "report.html").read_text()
    assert len(lines_with(page, "&rarr;", "> uncertain<")) == 2
    assert "> uncertain<" in page[page.index('id="stack"'):].partition("</section>")[0]
    assert "<title>[uncertain] doubtful" in page and "<title>certain" in page
    assert ">tsx_abort<" in page


def test_perf_s_text_has_a_gap_in_place_of_a_mark(run):
    text = lbrdump.text("export", "--format", "brstack", *run.arguments)
    at = run.program.labels
    assert pairs_of_brstack(text) == [[(at[".work"], at["fallback"])],
                                      [(at["shared"], at["certain"]), (at[".last"], at[".trap"])]]
    assert text.splitlines()[0].strip().endswith("/-/-/A/0/")


def test_sqlite(run, tmp_path):
    lbrdump.text("export", "--format", "sqlite", "-o", tmp_path / "db", *run.arguments)
    assert query(tmp_path / "db", "SELECT type, uncertain FROM named_branches ORDER BY number") == \
        [["tsx_abort", "0"], ["call", "1"], ["jmp", "1"], ["call", "0"], ["jcc", "0"]]


def test_perfetto(run):
    events = json.loads(lbrdump.text("export", "--format", "perfetto", *run.arguments))
    begun = {event["name"]: event["cat"] for event in events["traceEvents"] if event["ph"] in "BI"}
    assert (begun["doubtful"], begun["certain"]) == ("uncertain", "call")
    assert {"uncertain: fallback", "tsx_abort: start+0x6"} <= set(begun)
    assert "interrupt" not in begun.values()
