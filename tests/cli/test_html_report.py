"""`lbrdump report`, as headless Chromium shows it."""

import random
import struct
from pathlib import Path

import pytest

from tests.cli import examples
from tests.cli.examples import HOSTILE
from tests.cli.test_linux_notes import oops, sample
from tests.support import captures, lbrdump
from tests.support.browser import browser_fixture
from tests.support.paths import ROOT

pytestmark = pytest.mark.xdist_group("html")
browser = browser_fixture()


@pytest.fixture(scope="module")
def example(tmp_path_factory) -> examples.Example:
    return examples.build(tmp_path_factory.mktemp("example"))


def show(browser, folder: Path, *arguments: object, status: int = 0, **view: object) -> str:
    """Yields the text of the page, which has asked for nothing and raised no complaint."""
    page = folder / "report.html"
    lbrdump.text("report", *arguments, "-o", page, status=status)
    browser.open(page.as_uri(), **view)
    assert [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")
            if each["request"]["url"] != "data:,"] == [page.as_uri()]
    assert browser.seen("Log.entryAdded") == []
    assert browser.texts("script, img, iframe, a, use, image, [src], [style]") == []
    return browser.texts("body")[0]


def test_it_has_the_verdict_the_window_and_the_calls(browser, example, tmp_path):
    show(browser, tmp_path, *example.inputs)
    assert browser.texts("h1")[0].startswith("CPU 2 most likely stopped at fatal+0x1: 'ud2'")
    address, place, instruction, source = browser.texts("#window tr.first td")[:4]
    assert (int(address, 16), place, instruction) == (example.at[".trap"], "fatal+0x1", "ud2")
    assert source.endswith(f"/example.S:{examples.line_of('.trap')}")
    assert browser.texts("#stack .name") == ["fatal", "_start+0x6"]
    assert browser.texts("svg .open > text:last-child") == ["_start", "fatal"]
    assert browser.texts("svg .closed > text") == ["tail", "leaf", "leaf", "outer"]
    assert browser.texts("pre") == [lbrdump.text(*example.inputs)]


def test_each_callee_is_drawn_below_and_within_its_caller(browser, example, tmp_path):
    show(browser, tmp_path, *example.inputs)
    tail, second, first, outer, start, fatal = browser.boxes("svg rect")
    for caller, callees in ((start, [outer, tail, fatal]), (outer, [first, second])):
        edges = [caller["left"], *(box[side] for box in callees for side in ("left", "right")),
                 caller["right"]]
        assert all(left <= right + 0.2 for left, right in zip(edges, edges[1:]))
        assert all(0 <= box["top"] - caller["bottom"] < 3 for box in callees)


def test_the_picture_names_the_true_caller_when_a_tail_call_is_not_in_the_trace(browser, example,
                                                                                tmp_path):
    capture = captures.write(tmp_path / "a.lbr", [
        captures.harvest(), captures.lbr(example.branches(".start_back>fatal .outer_call>leaf"))])
    show(browser, tmp_path, *example.symbols, capture)
    assert browser.texts("svg .open > text:last-child") == ["_start", "outer", "leaf"]


def test_a_deep_stack_with_no_repeats_keeps_both_ends_in_the_picture(browser, tmp_path):
    calls = [(0x1000 * level + 16, 0x1000 * (level + 1)) for level in range(1, 301)]
    code = [captures.code(source, b"\xe8" + struct.pack("<i", target - source - 5))
            for source, target in calls]
    show(browser, tmp_path, captures.write(tmp_path / "a.lbr",
                                           [captures.harvest(), *captures.bts(calls), *code]))
    names = [hex(target) for _, target in calls]
    assert browser.texts("svg g > text:last-child") == \
        ["0x1010", *names[:13], "261 more nested calls", *names[-26:]]


def test_the_cpus_stand_side_by_side_unless_the_screen_is_narrow(browser, example, tmp_path):
    for width, is_beside in ((1280, True), (400, False)):
        show(browser, tmp_path, *example.inputs, width=width)
        assert browser.texts(".cpu h3") == ["CPU 2 the verdict's CPU", "CPU 0 waiting"]
        blamed, other = browser.boxes(".cpu")
        assert (blamed["top"] == other["top"]) == is_beside
        assert browser.evaluate("document.documentElement.scrollWidth") <= width


def test_another_cpu_can_be_chosen_and_the_verdict_is_still_given(browser, example, tmp_path):
    show(browser, tmp_path, *example.inputs, "--cpu", 0)
    assert browser.texts("svg .last > text:last-child") == ["idle"]
    assert "CPU 2 most likely stopped" in browser.texts(".warning")[0]


def test_a_chosen_cpu_with_no_trace_says_so(browser, example, tmp_path):
    capture = captures.write(tmp_path / "two.lbr", [
        captures.harvest(cpus=2), captures.lbr(example.branches()), captures.lbr([(0, 0)], cpu=1)])
    show(browser, tmp_path, *example.symbols, capture, "--cpu", 1)
    assert browser.texts("h1") == ["CPU 1 has no trace that reaches the reset"]


def test_it_follows_the_readers_colour_scheme(browser, example, tmp_path):
    for scheme in ("light", "dark"):
        show(browser, tmp_path, *example.inputs, scheme=scheme)
        ink, paper = browser.evaluate("['color', 'backgroundColor'].map(key => Number("
                                      "getComputedStyle(document.body)[key].match(/\\d+/)[0]))")
        assert (ink - paper if scheme == "dark" else paper - ink) > 180
        browser.screenshot(tmp_path / f"{scheme}.png")


def test_names_stay_text(browser, tmp_path):
    name, file_name = HOSTILE.replace("=", ""), "\"><img src=x onerror='hacked=1'>"
    folder = tmp_path / file_name.replace('"', "")
    folder.mkdir()
    odd = examples.build(folder, name.encode() + b"\x1b\xff\xe2\x80\xae")
    capture = captures.write(folder / f"{file_name}.lbr", [
        captures.harvest(), captures.image(file_name.encode(), 0x5000, 0x1000),
        captures.lbr([*odd.branches()[:2], (odd.at[".leaf_ret"], 0x5010)])])
    text = show(browser, tmp_path, *odd.symbols, capture)
    shown = name + r"\x1b\xff\xe2\x80\xae"
    assert shown in browser.texts("#branches .name") and str(capture) in text
    assert f"{file_name}+0x10" in browser.texts("#branches .name")
    assert any(title.startswith(shown) for title in browser.texts("svg title"))
    assert browser.evaluate("document.querySelector('.source [title]').title") == f"{odd.program}.S"
    assert browser.evaluate("typeof hacked") == "undefined"


def test_an_oops_with_no_trace_shows_its_code_its_words_and_the_registers(browser, example,
                                                                          tmp_path):
    capture = captures.write(tmp_path / "a.lbr", [
        captures.harvest(), captures.Record(captures.CPU, struct.pack("<I", 6)),
        oops(example.at[".trap"], message=HOSTILE.encode()),
        sample(5, example.at["leaf"], 0xdecaf)])
    assert "recorded by lbrhook.ko" in show(browser, tmp_path, *example.symbols, capture)
    assert HOSTILE in browser.texts("h1")[0] and HOSTILE in browser.evaluate("document.title")
    assert browser.texts("#window tr.first td")[1:3] == ["fatal+0x1", "ud2"]
    assert "rbx 00000000000decaf" in browser.texts("#notes pre")[0]


def test_it_stays_under_5_mb_with_1024_cpus_and_enormous_names(tmp_path):
    chance = random.Random(1)
    images = [captures.image(b"<" * 4000, base << 16, 1 << 16) for base in range(1, 9)]

    def branches(count: int) -> captures.Branches:
        return [(chance.randrange(1 << 16, 9 << 16), chance.randrange(1 << 16, 9 << 16))
                for _ in range(count)]

    capture = captures.write(tmp_path / "a.lbr", [
        captures.harvest(cpus=1024), *images, *captures.bts(branches(3000)),
        *(captures.lbr(branches(4), cpu) for cpu in range(1, 1024))])
    page = lbrdump.text("report", capture)
    assert 4_000_000 < len(page.encode()) < 5_000_000
    assert "The report ends early" in page[-200:] and "<h1>CPU" in page


def test_inputs_with_no_verdict_get_a_page_that_says_why(browser, tmp_path):
    empty = captures.write(tmp_path / "a.lbr", [captures.harvest()])
    assert "no-evidence" in show(browser, tmp_path, empty, status=1)
    (tmp_path / "text").write_text(" 0x3000/0x4000/P/-/-/0/CALL  0x1000/0x2000/P/-/-/0/CALL\n")
    assert "no-evidence" in show(browser, tmp_path, "--brstack", tmp_path / "text")
    assert browser.texts("#branches .name") == ["0x1000", "0x2000", "0x3000", "0x4000"]


def test_a_capture_with_no_symbols_shows_the_instruction_that_the_emulator_stopped_at(browser,
                                                                                      tmp_path):
    sample = ROOT / "tests/samples/format-1.lbr"
    show(browser, tmp_path, sample)
    stop = sample.with_suffix(".log").read_text().splitlines()[0].split()[-1]
    assert "0x" + browser.texts("#window tr.first td")[0] == stop
