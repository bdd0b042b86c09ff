"""Intel PT from the shim to lbrdump's page, on payloads, against the emulator's log."""

import functools
import re
from pathlib import Path

import pytest

from tests.support import captures, lbrdump, vm
from tests.support.crashes import Crash
from tests.vm.pt_truth import stray_stretches

# The model's buffer holds 31 bytes, of six conditional branches each, and direct ones come free.
MOST_LOST = 400
SCENARIOS = {
    "recursion": ("recursion", "alderlake", "warm", "trace lbr pt"),
    "recursion-alone": ("recursion", "skylake", "warm", "trace pt"),
    "modes-offsets": ("modes", "icelake", "warm", "trace lbr bts pt"),
    "modes-linear": ("modes", "goldmont", "upgraded", "trace lbr pt"),
    "wrapped": ("low", "skylake", "warm", "trace pt\npt-size 64K"),
    "c6-wrapped": ("low", "alderlake", "c6", "trace lbr pt\npt-size 64K"),
    "c6-whole": ("low", "icelake", "c6", "trace lbr pt"),
    "high": ("high", "alderlake", "init", "trace lbr pt\npt-filter kernel"),
    "init-low": ("high", "icelake", "init", "trace pt\npt-filter 0x100000-0x7fffffff"),
    "long-rounds": ("slowly", "alderlake", "warm", "trace lbr pt"),
    "stopped": ("unseen", "skylake", "warm", "trace pt"),
}


@functools.cache
def crash_of(name: str, base: Path) -> Crash:
    option, cpu, reset, config = SCENARIOS[name]
    return Crash("crash_deep", vm.crash(base / "pt" / name, "crash_deep",
                                        f"options {option}\n{config}", cpu=cpu, reset=reset,
                                        branch_log_size=600_000))


@pytest.fixture
def crash(request, tmp_path_factory) -> Crash:
    return crash_of(request.param, tmp_path_factory.getbasetemp())


def scenarios(*names: str):
    return pytest.mark.parametrize(
        "crash", [pytest.param(name, marks=pytest.mark.xdist_group(f"pt-{name}"))
                  for name in names], indirect=True)


def pt_of(crash: Crash, *options: object) -> dict:
    return lbrdump.trace_of(lbrdump.report(*options, *crash.run.captures), "pt")


def page_of(crash: Crash, *options: object) -> str:
    return lbrdump.text(*lbrdump.image_option(crash.payload), *options, *crash.run.captures)


def lost_at_the_end(crash: Crash, branches: list[tuple[int, int]], most: int) -> int:
    """Fails unless the branches are an unbroken stretch of the log."""
    log = crash.truth.branches
    return next(lost for lost in range(most + 1)
                if log[len(log) - lost - 200:len(log) - lost] == branches[-200:]
                and log[len(log) - lost - len(branches):len(log) - lost] == branches)


@scenarios("recursion", "recursion-alone")
def test_it_names_the_function_that_began_a_recursion_1000_deep(crash):
    calls = [to for _, to in crash.branches("call")].count(crash.label("weigh_chain"))
    answer = crash.named
    assert calls >= 1000 and answer.kind == "stack-overflow"
    assert answer.verdict["began"]["symbol"] == "audit_links"
    assert calls - MOST_LOST <= answer.verdict["recursion"]["count"] <= calls
    assert "at least" in answer.verdict["summary"]


@scenarios("recursion", "recursion-alone")
def test_the_call_stack_reaches_back_past_the_branches_that_are_shown(crash):
    trace = lbrdump.trace_of(crash.named.report, "pt")
    assert len(trace["branches"]) == 100_000 < trace["older_branches_not_shown"]
    assert crash.label("run_checks") not in {to for _, to in lbrdump.addresses(trace)}
    assert re.search(r"\(weigh_chain\S*\) x\d+ < audit_links\S* < run_checks\S* < "
                     r"run_on_guarded_stack", crash.named.prose)


@scenarios("modes-offsets", "modes-linear")
def test_it_follows_firmware_and_16_32_and_64_bit_code_to_the_very_end(crash):
    trace = pt_of(crash, "--all")
    ours = lbrdump.addresses(trace)
    assert stray_stretches(trace, crash.truth.branches) == [] and len(ours) > 10_000
    assert [branch for branch in ours if 0x8000 <= branch[0] < 0x9000] == \
        [branch for branch in crash.truth.branches if 0x8000 <= branch[0] < 0x9000] != []
    assert (crash.label("skipped_trap"), crash.label("skip_trap")) in ours
    assert {"DxeCore", "crash_deep.efi"} <= {branch["to"].get("image")
                                             for branch in trace["branches"]}
    assert {branch["gap"] for branch in trace["branches"] if "gap" in branch} <= \
        {"paused", "lost-tail"}
    assert ours[-1] == crash.truth.branches[-1] and "tail_uncertain" not in trace
    assert crash.named.suspects[0] == crash.label("fatal_trap")


@scenarios("wrapped")
def test_without_lbr_it_says_that_the_tail_is_lost_and_invents_no_end(crash):
    trace = pt_of(crash, "--all")
    assert trace["wrapped"] and trace["tail_uncertain"] and trace["bytes"] == 64 << 10
    assert len(trace["branches"]) > 30_000
    assert lost_at_the_end(crash, lbrdump.addresses(trace), MOST_LOST) > 0
    assert set(crash.named.suspects) <= {crash.label("fatal_trap")}
    assert "last seen at" in crash.named.prose and "stopped in here" not in crash.named.prose
    assert any("cannot tell" in line for line in crash.run.shim_lines)


@scenarios("c6-wrapped", "c6-whole")
def test_without_the_registers_the_end_is_found_in_the_buffer(crash):
    trace = pt_of(crash, "--last", 30_000)
    assert trace["placed_by_search"] and trace["tail_uncertain"]
    # One sync point's worth may be in doubt. What follows it in the ring is 40,000 branches older.
    certain = [branch for branch in trace["branches"] if "uncertain" not in branch]
    assert certain == trace["branches"][:len(certain)] and len(certain) > 27_000
    assert lost_at_the_end(crash, lbrdump.addresses({"branches": certain}),
                           2500 if "wrapped" in trace else 400) > 0


@scenarios("high")
def test_a_filter_on_high_addresses_keeps_the_trace_through_init(crash):
    answer = lbrdump.report("--all", *crash.run.captures)
    trace = lbrdump.trace_of(answer, "pt")
    assert lbrdump.trace_of(answer, "lbr")["ended"] == "overwritten"
    assert lbrdump.addresses(trace) == [branch for branch in crash.truth.branches
                                        if branch[0] >> 63]
    assert len(trace["branches"]) > 100_000 and "tail_uncertain" not in trace
    # With no file, so the shim found that code through the page tables.
    assert lbrdump.address_of(answer["verdict"]["suspects"][0]) == crash.truth.rip


@scenarios("init-low")
def test_a_filter_on_low_addresses_does_not_pass_the_next_boot_off_as_the_crash(crash):
    assert crash.bare.kind == "no-evidence" and "INIT" in crash.bare.verdict["summary"]


@scenarios("long-rounds")
def test_rounds_that_are_lost_between_pt_and_lbr_are_not_passed_over(crash):
    assert "lost-tail" in {branch.get("gap") for branch in pt_of(crash, "--last", 40)["branches"]}
    assert "at least" in crash.named.verdict["summary"]


@scenarios("stopped")
def test_a_trace_that_was_switched_off_says_nothing_of_the_crash(crash):
    assert crash.named.kind == "no-evidence"
    assert re.search("stop_tracing.*switched off", crash.named.verdict["summary"])


@scenarios("recursion")
def test_calls_are_indented_and_can_be_narrowed(crash):
    newest = page_of(crash, "--calls", "--last", 5)
    assert len(re.findall(r" from \w+\+0x\w+$", newest, re.M)) == 5
    assert re.search(r"^ +weigh_chain +x\d{3,} deep +from weigh_chain", newest, re.M)
    around = page_of(crash, "--calls", "--around", "early_setup")
    assert re.search(r"^ >> +early_setup +from recurse", around, re.M)
    outer, middle, inner = (len(re.search(rf"^( +){name} +from", around, re.M)[1])
                            for name in ("run_checks", "audit_links", "churn"))
    assert (middle - outer, inner - middle) == (2, 2)
    assert "no call in the PT trace touches travel" in page_of(crash, "--calls", "--around",
                                                               "travel")
    assert "has a symbol nowhere" in page_of(crash, "--around", "nowhere")


@scenarios("recursion")
def test_every_call_in_the_log_is_in_the_history(crash):
    calls = pt_of(crash, "--calls", "--all")["calls"]
    for name in ("twice", "halved", "churn"):
        assert sum(call["count"] for call in calls
                   if lbrdump.address_of(call["to"]) == crash.label(name)) == \
            [to for _, to in crash.branches("call", "ind_call")].count(crash.label(name))


@scenarios("wrapped")
def test_last_and_around_pick_branches(crash):
    options = lbrdump.image_option(crash.payload)
    everything = lbrdump.addresses(pt_of(crash, "--all"))
    assert lbrdump.addresses(pt_of(crash, "--last", 7)) == everything[-7:]
    assert len(re.findall(r"0x\w+ -> 0x\w+$", page_of(crash, "--last", 7), re.M)) == 7
    (focus,) = [branch for branch in pt_of(crash, *options, "--around", "halved")["branches"]
                if "focus" in branch]
    assert lbrdump.address_of(focus["to"]) == crash.label("halved")


@scenarios("wrapped")
def test_damage_and_missing_code_cost_only_what_they_touch(crash, tmp_path):
    records = captures.unpack(crash.run.captures[0].read_bytes())
    whole = lbrdump.addresses(pt_of(crash, "--all"))
    chunks = [record for record in records if record.kind == captures.PT_CHUNK]
    chunks[1].tail = chunks[1].tail[:100] + b"\x02\xff" * 20 + chunks[1].tail[140:]
    path = captures.write(tmp_path / "a.lbr", [each for each in records if each is not chunks[2]])
    trace = lbrdump.trace_of(lbrdump.report("--all", path), "pt")
    assert "damaged" in {branch.get("gap") for branch in trace["branches"]}
    assert stray_stretches(trace, crash.truth.branches) == []
    assert len(whole) // 2 < len(trace["branches"]) < len(whole)

    records = captures.unpack(crash.run.captures[0].read_bytes())
    path = captures.write(tmp_path / "b.lbr", [each for each in records
                                               if each.kind != captures.CODE])
    blind = lbrdump.trace_of(lbrdump.report("--root", tmp_path, path), "pt")
    assert blind["branches"] == [] and "--image" in blind["reason"]
    assert crash.label("twice") in map(lbrdump.address_of, blind["targets_without_code"])
    from_file = lbrdump.report("--all", *lbrdump.image_option(crash.payload), path)
    assert lbrdump.addresses(lbrdump.trace_of(from_file, "pt"))[-30_000:] == whole[-30_000:]
