"""`lbrdump export`: what each format holds, as its own readers see it."""

import json
import re
import struct
from collections import Counter

import pytest

from tests.cli import program, examples
from tests.cli.examples import HOSTILE, pairs_of_brstack, pairs_of_database, query
from tests.cli.test_linux_notes import sample
from tests.support import captures, lbrdump
from tests.support.browser import browser_fixture
from tests.support.paths import ROOT
from tests.support.perfetto import perfetto_fixture, viewer_fixture

pytestmark = pytest.mark.xdist_group("export")
SAMPLE = ROOT / "tests/samples/format-1.lbr"
REAL = ROOT.parent / "shared/data"
browser, perfetto, viewer = browser_fixture(), perfetto_fixture(), viewer_fixture()


@pytest.fixture(scope="module")
def example(tmp_path_factory) -> examples.Example:
    return examples.build(tmp_path_factory.mktemp("example"))


def export(kind: str, *arguments: object, status: int = 0):
    result = lbrdump.run("export", "--format", kind, *arguments)
    assert result.returncode == status, result.stderr
    return result


def test_brstack_has_the_branches_and_types_that_the_emulator_logged():
    words = {"jmp": "UNCOND", "jcc": "COND", "ind_jmp": "IND", "far": ""}
    log = [line.split() for line in SAMPLE.with_suffix(".log").read_text().splitlines()[1:]]
    lines = export("brstack", SAMPLE).stdout.splitlines()
    assert [entry for line in lines for entry in reversed(line.split())][-len(log):] == \
        [f"{source}/{target}/-/-/-/0/{words.get(kind, kind.upper())}"
         for source, target, kind in log]
    assert len(lines) > 1 and max(len(line.split()) for line in lines) == 1024


def test_llvm_profgen_counts_the_branches_of_a_brstack(tmp_path):
    built = program.build(tmp_path / "program", "-static")
    branches = sorted(built.branches(0), key=lambda branch: -branch[1])[:2] * 3
    capture = captures.write(tmp_path / "a.lbr", [captures.harvest(), captures.lbr(branches)])
    export("brstack", capture, "-o", tmp_path / "script")
    program.tool("llvm-profgen-14", "--binary", built.path, "--perfscript", tmp_path / "script",
                 "--skip-symbolization", "--use-offset=0", "--output", tmp_path / "counts")
    counts = re.findall(r"(\w+)->(\w+):(\d+)", (tmp_path / "counts").read_text())
    assert {(int(source, 16), int(target, 16)): int(count)
            for source, target, count in counts} == Counter(branches)


@pytest.mark.skipif(not REAL.exists(), reason="perf's text from real machines is absent")
@pytest.mark.parametrize("name", ["skylake", "zen4"])
def test_brstack_is_laid_out_to_the_byte_as_perf_has_it(name):
    path = REAL / f"{name}-kernel.brstack.txt"
    perfs = re.sub(r" 0x0/0x0/\S+ ", "", path.read_text()).replace("/P/", "/-/")
    assert export("brstack", "--brstack", path).stdout == re.sub(r"/\d+/ ", "/0/ ", perfs)


def test_a_gap_ends_a_line_and_is_marked_in_the_other_formats(example, tmp_path):
    route = example.branches()
    capture = captures.write(tmp_path / "a.lbr", [captures.harvest(),
                                                  *captures.bts([*route[:2], (0, 0), *route[7:]])])
    assert pairs_of_brstack(export("brstack", capture).stdout) == [route[:2], route[7:]]
    export("sqlite", capture, "-o", tmp_path / "db")
    assert query(tmp_path / "db", "SELECT number, gap FROM branches WHERE gap NOTNULL") == \
        [["3", "lost"]]
    events = json.loads(export("perfetto", *example.symbols, capture).stdout)["traceEvents"]
    assert [(event["ph"], event["name"]) for event in events if event["ts"] == 3][:4] == \
        [("I", "gap: lost"), ("E", "leaf"), ("E", "outer"), ("E", "_start")]


def test_one_trace_is_the_verdicts_unless_another_is_chosen(example):
    usual = export("brstack", *example.inputs)
    assert pairs_of_brstack(usual.stdout) == [example.branches()]
    assert "the BTS of CPU 2" in usual.stderr and "CPU 0 (LBR), CPU 2 (LBR, BTS)" in usual.stderr
    for options, branches in ((["--cpu=2", "--recorder=LBR"], example.branches()[-4:]),
                              (["--cpu", 0], example.branches(".idle_jump>idle") * 8)):
        chosen = export("brstack", *options, *example.inputs)
        assert (pairs_of_brstack(chosen.stdout), chosen.stderr) == ([branches], "")


def test_it_says_when_only_a_part_is_exported(example, tmp_path):
    bts = ["--cpu=2", "--recorder=bts", *example.inputs]
    newest = export("brstack", "--last", 3, *bts)
    assert pairs_of_brstack(newest.stdout) == [example.branches()[-3:]]
    assert "only the newest 3 branches" in newest.stderr
    assert export("brstack", "--last", 11, *bts).stderr == ""
    around = export("sqlite", "--around", "outer", "--last", 3, "-o", tmp_path / "db", *bts)
    assert pairs_of_database(tmp_path / "db") == example.branches()[:3]
    ((extent,),) = query(tmp_path / "db", "SELECT extent FROM traces")
    assert "only 3 branches around" in extent and extent in around.stderr


def test_a_timeline_has_calls_and_tail_calls_for_each_cpu_and_no_thunk(example, viewer, tmp_path):
    export("perfetto", *example.inputs, "-o", tmp_path / "json")
    assert viewer.timelines(tmp_path / "json") == {
        "CPU 0/LBR (1 us = 1 branch)": [("idle", 0, 0, 9)],
        "CPU 2/BTS (1 us = 1 branch)": [("_start", 0, 0, 12), ("outer", 1, 1, 8), ("leaf", 2, 2, 3),
                                        ("leaf", 2, 6, 7), ("tail", 1, 8, 10),
                                        ("fatal", 1, 11, 12)]}


def test_a_timelines_ids_cannot_be_read_as_part_of_a_name(example):
    events = json.loads(export("perfetto", *example.inputs).stdout)["traceEvents"]
    assert {event["args"]["name"]: (event["pid"], event["tid"]) for event in events
            if event["name"] == "process_name"} == {"CPU 0": (10000, 20000),
                                                    "CPU 2": (10002, 20001)}


def test_the_newest_part_of_a_timeline_keeps_the_calls_that_were_open(example, viewer, tmp_path):
    export("perfetto", *example.inputs, "--cpu=2", "--last=5", "-o", tmp_path / "json")
    ((name, slices),) = viewer.timelines(tmp_path / "json").items()
    assert "only the newest 5 branches" in name
    assert slices == [("_start", 0, 0, 6), ("outer", 1, 0, 2), ("leaf", 2, 0, 1), ("tail", 1, 2, 4),
                      ("fatal", 1, 5, 6)]


def test_perfetto_shows_the_call_sites_and_the_verdict(example, perfetto, tmp_path):
    export("perfetto", *example.inputs, "--cpu=2", "-o", tmp_path / "json")
    perfetto.load(tmp_path / "json")
    sites = perfetto.query("SELECT extract_arg(arg_set_id, 'args.from') AS site FROM slice "
                           "WHERE name = 'leaf' ORDER BY ts")
    assert sites == [[f"outer+{example.at[label] - example.at['outer']:#x}"]
                     for label in (".outer_call", ".outer_ind")]
    ((name, verdict),) = perfetto.query("SELECT name, extract_arg(arg_set_id, 'args.inferred') "
                                        "AS verdict FROM slice WHERE category = 'end'")
    assert name == "end: reset" and "fatal+0x1: 'ud2'" in verdict
    perfetto.browser.screenshot(tmp_path / "perfetto.png")


def test_the_database_has_every_trace_with_its_symbols_and_lines(example, tmp_path):
    database = tmp_path / "file:a?mode=ro"
    export("sqlite", *example.inputs, "-o", database)
    assert query(database, "PRAGMA integrity_check; PRAGMA foreign_key_check") == [["ok"]]
    assert query(database, "SELECT cpu, recorder, branch_count, ended FROM traces") == \
        [["0", "lbr", "8", "reset"], ["2", "lbr", "4", "reset"], ["2", "bts", "11", "reset"]]
    assert pairs_of_database(database, "recorder = 'bts'") == example.branches()
    assert {name: int(address, 16) for name, address in query(
        database, "SELECT name, printf('%x', address) FROM symbols")} == \
        {name: address for name, address in example.at.items()
         if not re.match(r"\.|_e|__bss", name)}
    assert query(database, "SELECT type, from_name, to_name, file, line FROM named_branches "
                 "WHERE trace = 3 AND number = 2") == \
        [["call", "outer+0x1", "leaf", f"{example.program}.S",
          str(examples.line_of(".outer_call"))]]
    assert dict(query(database, "SELECT * FROM facts"))["cpu"] == "2"


def test_samples_are_exported_even_without_a_branch(example, tmp_path):
    cpus = [captures.Record(captures.CPU, struct.pack("<I", 6 * cpu), cpu=cpu) for cpu in range(2)]
    capture = captures.write(tmp_path / "a.lbr", [
        captures.harvest(cpus=2), *cpus, sample(20, example.at["leaf"], rbx=2 ** 64 - 1),
        sample(10, example.at[".trap"], rbx=7)])
    export("sqlite", *example.symbols, capture, "-o", tmp_path / "db")
    assert query(tmp_path / "db", "SELECT number, cpu, apic_id, time, name, printf('%x', rbx), "
                 "rcx, r15, rflags FROM samples JOIN places USING (address)") == \
        [["1", "1", "6", "10", "fatal+0x1", "7", "0", "13", "14"],
         ["2", "1", "6", "20", "leaf", "f" * 16, "0", "13", "14"]]
    export("sqlite", capture, "--cpu=0", "-o", tmp_path / "db", status=1)


def test_the_manual_has_every_column_and_its_queries_run(example, tmp_path):
    manual = (ROOT / "docs/exports.md").read_text()
    export("sqlite", *example.inputs, "-o", tmp_path / "db")
    columns = query(tmp_path / "db", "SELECT tbl_name, c.name FROM sqlite_schema AS s, "
                    "pragma_table_info(s.name) AS c")
    assert len(columns) > 30
    for table, column in columns:
        assert f"`{column}`" in manual.partition(f"### `{table}`")[2].partition("\n#")[0], column
    most_called = query(tmp_path / "db", re.search(r"```sql\n(.*?)```", manual, re.S)[1])
    assert ["outer", "1"] in most_called and ["leaf", "1"] in most_called


def test_names_stay_text(viewer, tmp_path):
    odd = examples.build(tmp_path, HOSTILE.replace("=", "").encode() + b"\n');--\xff")
    name = HOSTILE.replace("=", "") + "\n');--\ufffd"
    export("perfetto", *odd.inputs, "--cpu=2", "-o", tmp_path / "json")
    (slices,) = viewer.timelines(tmp_path / "json").values()
    assert slices[2][0] == name
    export("sqlite", *odd.inputs, "-o", tmp_path / "db")
    assert [name] in query(tmp_path / "db", "SELECT name FROM symbols")


@pytest.mark.parametrize("command", [
    "--all", "--json", "report", "export --format perfetto", "export --format brstack"])
def test_no_output_passes_a_control_character_on(tmp_path, command):
    controls = "\x1b\x7f\x9b\u202e"
    odd = examples.build(tmp_path, f"leaf{controls}".encode())
    output = lbrdump.text(*command.split(), *odd.inputs)
    assert output and not set(output) & set(controls)


@pytest.mark.parametrize("arguments, status, message", [
    ("export", 2, "export needs --format: brstack, pt, perfetto or sqlite"),
    ("export --format csv", 2, "not 'csv'"),
    ("export --format pt --last 3", 2, "holds packets"),
    ("export --format pt --recorder lbr", 2, "cannot hold lbr"),
    ("export --format brstack --cpu 1,2", 2, "the number of one CPU"),
    ("export --format brstack --cpu 4294967296", 2, "the number of one CPU"),
    ("export --format brstack --recorder pebs", 2, "lbr, bts or pt"),
    ("export --format brstack --json", 2, "--json does not apply to export"),
    ("export --format brstack --output=", 2, "needs a file name"),
    ("export --format sqlite", 2, "a database cannot go to standard output"),
    ("export --format sqlite -o /dev/null", 2, "cannot go to a pipe or a device"),
    ("report --format pt", 2, "--format does not apply to report"),
    ("--recorder lbr", 2, "--recorder does not apply to reading a capture"),
    ("export --format pt", 1, "no such trace. The input has CPU 0 (LBR), CPU 2 (LBR, BTS)"),
    ("export --format perfetto --cpu 1", 1, "no such trace"),
    ("export --format brstack --around nowhere", 1, "no branch touches nowhere"),
    ("report --cpu 7", 1, "the input has no CPU 7"),
])
def test_what_cannot_be_done_is_refused_with_the_reason(example, arguments, status, message):
    result = lbrdump.run(*arguments.split(), example.capture)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr
