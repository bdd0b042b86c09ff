"""The exports and the report of a PT ring that has wrapped, against the emulator's log."""

import re

import pytest

from tests.cli.program import tool
from tests.cli.examples import pairs_of_brstack, pairs_of_database, query
from tests.support import captures, lbrdump, vm
from tests.support.browser import browser_fixture
from tests.support.crashes import Crash
from tests.support.paths import BUILD
from tests.support.perfetto import perfetto_fixture, viewer_fixture

pytestmark = pytest.mark.xdist_group("exported-pt")
RING = 256 << 10
browser, perfetto, viewer = browser_fixture(), perfetto_fixture(), viewer_fixture()


@pytest.fixture(scope="module")
def crash(tmp_path_factory) -> Crash:
    return Crash("crash_deep", vm.crash(
        tmp_path_factory.mktemp("exported"), "crash_deep",
        f"options recursion\ntrace pt\npt-size {RING >> 10}K", cpu="skylake",
        branch_log_size=400_000))


def export(crash: Crash, kind: str, *options: object):
    result = lbrdump.run("export", "--format", kind, *lbrdump.image_option(crash.payload), *options,
                         *crash.run.captures)
    assert result.returncode == 0, result.stderr
    return result


def is_near_the_end(part: list, whole: list, most_lost: int = 400) -> bool:
    """Whether it is an unbroken stretch that lacks no more than a lost tail."""
    return any(whole[end - len(part)] == part[0] and whole[end - len(part):end] == part
               for end in range(len(whole), len(whole) - most_lost, -1))


def test_the_whole_ring_is_exported_and_not_only_what_the_page_reads(crash, tmp_path):
    result = export(crash, "sqlite", "-o", tmp_path / "db")
    branches = pairs_of_database(tmp_path / "db")
    assert len(branches) > 130_000 and is_near_the_end(branches, crash.truth.branches)
    assert f"only the newest {len(branches)} branches, as the ring had wrapped" in result.stderr
    assert query(tmp_path / "db", "SELECT tail_uncertain, count(gap) FROM traces, branches") == \
        [["1", "0"]]
    assert sum(pairs_of_brstack(export(crash, "brstack").stdout), []) == branches


def test_libipt_reads_the_unwrapped_stream(crash, tmp_path):
    result = export(crash, "pt", "-o", tmp_path / "pt")
    assert (tmp_path / "pt").stat().st_size == RING and "the ring had wrapped" in result.stderr
    targets = [int(address, 16) for address
               in re.findall(r"target (\w+)", tool(BUILD / "guest/pt_events", tmp_path / "pt"))]
    logged = [target for (_, target), kind in zip(crash.truth.branches, crash.truth.kinds)
              if kind in ("ret", "ind_call", "ind_jmp")]
    assert len(targets) > 30_000 and is_near_the_end(targets, logged)


def test_a_stream_starts_after_its_newest_hole(crash, tmp_path):
    records = captures.unpack(crash.run.captures[0].read_bytes())
    chunks = sorted((record for record in records if record.kind == captures.PT_CHUNK),
                    key=lambda chunk: int.from_bytes(chunk.head, "little"))
    records.remove(chunks[2])
    result = lbrdump.run("export", "--format=pt", captures.write(tmp_path / "a.lbr", records),
                         "-o", tmp_path / "pt")
    assert (tmp_path / "pt").read_bytes() == chunks[1].tail + chunks[0].tail
    assert "some are lost before them" in result.stderr


def test_the_timeline_and_the_picture_show_the_recursion_and_its_start(crash, viewer, browser,
                                                                       tmp_path):
    calls = [to for _, to in crash.branches("call")].count(crash.label("weigh_chain"))
    export(crash, "perfetto", "--last", 5000, "-o", tmp_path / "json")
    threads = viewer.timelines(tmp_path / "json")
    first, *deeper = sorted(threads, key=lambda name: (", from depth" in name, len(name), name))
    assert deeper == [f"CPU 0/PT, from depth {250 * (1 + n)} on" for n in range(len(deeper))]
    slices = [each for name in (first, *deeper) for each in threads[name]]
    stack = [name for name, _, _, end in slices if end == 5001]
    depth = stack.count("weigh_chain")
    assert calls - 400 < depth <= calls and stack[-depth - 1] == "audit_links"

    lbrdump.text("report", *lbrdump.image_option(crash.payload), *crash.run.captures,
                 "-o", tmp_path / "report.html")
    browser.open((tmp_path / "report.html").as_uri())
    browser.screenshot(tmp_path / "report.png")
    assert browser.texts("svg :is(.open, .folded) > text:last-child")[-5:] == \
        ["audit_links", *["weigh_chain"] * 2, f"{depth - 3} more nested calls", "weigh_chain"]
    assert "the last known branch" in browser.texts("svg > text")
