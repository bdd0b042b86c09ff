"""What the test machine's resets leave."""

import pytest

from tests.machine.probe import (
    DEBUGCTL, DS_AREA, GP, LBR_CTL, LBR_DEPTH, LBR_SELECT, LBR_TOS, LER_FROM, PATTERNS, Lbr, Script,
    at, branches, values)
from tests.support.vm import read_branch_log

CANARY_ADDRESS, CANARY = 256 << 20, 0x1122334455667788
AREA, BUFFER, RECORD = CANARY_ADDRESS + 0x1000, CANARY_ADDRESS + 0x2000, 24
BTS_ON = 0xC0
RESET_CONTROL, KEYBOARD_COMMAND, RESET_REASON = 0xCF9, 0x64, 0xFED803C0


@pytest.mark.parametrize("cpu", ["skylake", "alderlake"])
def test_warm_reset_keeps_records_and_a_power_cycle_does_not(cpu, tmp_path):
    script = Script(cpu)
    lbr = Lbr(script)
    script.store(CANARY_ADDRESS, CANARY)
    script.wrmsr(DS_AREA, CANARY_ADDRESS)
    script.wrmsr(*((LBR_SELECT, 2) if lbr.legacy else (DEBUGCTL, 0x800)))
    script.end_boot("crash_pattern", *lbr.switch)
    warm, warm_ram = lbr.read(), script.load(CANARY_ADDRESS)
    controls = list(map(script.rdmsr, (DEBUGCTL, DS_AREA, LBR_SELECT if lbr.legacy else LBR_CTL)))
    script.end_boot("do_reset", RESET_CONTROL, 0x0E)
    cold, cold_ram = lbr.read(), script.load(CANARY_ADDRESS)
    script.power_off()

    assert script.run(tmp_path) == ["boot 1: triple fault", "boot 2: reset request",
                                    "boot 3: power-off"]
    assert (warm.branches(), warm_ram.value) == (branches("last"), CANARY)
    assert values(controls) == [0, 0, 0 if lbr.legacy else 0x7F0006]
    assert (cold.branches(), cold_ram.value) == ([], 0)


@pytest.mark.parametrize("kind, keeps_lbr, ram", [
    ("wiped", True, 0), ("scrambled", True, None), ("c6", False, CANARY), ("cold", False, 0)])
def test_requested_reset_is_of_the_chosen_kind(kind, keeps_lbr, ram, tmp_path):
    script = Script()
    lbr = Lbr(script)
    script.store(CANARY_ADDRESS, CANARY, CANARY)
    script.call("spin_pattern", *lbr.switch)
    script.end_boot("do_reset", RESET_CONTROL, 0x06)
    stack, words = lbr.read(), [script.load(CANARY_ADDRESS), script.load(CANARY_ADDRESS + 8)]
    script.power_off()
    script.run(tmp_path, "--reset", kind)

    assert stack.branches() == (branches("spin_up") if keeps_lbr else [])
    if ram is None:
        assert len({0, CANARY, *values(words)}) == 4
    else:
        assert values(words) == [ram, ram]


def prepare_bts(script, area=AREA, buffer=BUFFER):
    script.store(area, buffer, buffer, buffer + 100 * RECORD, buffer + 101 * RECORD)
    script.wrmsr(DS_AREA, area)


def test_upgraded_init_leaves_three_branches_of_the_firmware(tmp_path):
    script = Script("goldmont")
    lbr = Lbr(script)
    prepare_bts(script)
    script.end_boot("crash_pattern", DEBUGCTL, BTS_ON | 1)
    stack, index, debugctl = lbr.read(), script.load(AREA + 8), script.rdmsr(DEBUGCTL)
    script.power_off()
    script.run(tmp_path, "--reset", "upgraded")

    crash, *firmware = stack.branches()
    assert [crash] == branches("last")
    assert [(source >> 16, target >> 16) for source, target in firmware] == [(0xFFFF, 0xFFFF)] * 3
    assert firmware[0][0] >= 0xFFFFFFF0
    assert values([index, debugctl]) == [BUFFER + RECORD, 0]


def test_init_stops_bts_and_lets_lbr_record_the_firmware(tmp_path):
    script = Script("skylake")
    prepare_bts(script)
    script.end_boot("crash_pattern", DEBUGCTL, BTS_ON | 1)
    state = [script.rdmsr(DEBUGCTL), script.rdmsr(DS_AREA), script.load(AREA + 8)]
    script.wrmsr(DEBUGCTL, 0)
    stack = Lbr(script).read()
    script.power_off()
    script.run(tmp_path, "--reset", "init")

    assert values(state) == [1, AREA, BUFFER + RECORD]
    assert len(stack.branches()) == 32 and branches("last")[0] not in stack.branches()


def spin_into_bts(script, number, records):
    """Gives a new DS area that many records, and returns its address and its buffer's."""
    area, buffer = AREA + 0x2000 * number, BUFFER + 0x2000 * number
    prepare_bts(script, area, buffer)
    script.call("spin_pattern", DEBUGCTL, BTS_ON, records - 1)
    return area, buffer


def surviving(script, area, buffer, records):
    """A function that gives the number of records by the index, and those that are not empty."""
    index = script.load(area + 8)
    targets = [script.load(buffer + RECORD * number + 8) for number in range(records)]
    return lambda: ((index.value - buffer) // RECORD,
                    [number for number, target in enumerate(values(targets)) if target])


def test_lossy_reset_drops_the_newest_stores_of_bts_unless_flushed(tmp_path):
    script = Script()
    unflushed = spin_into_bts(script, 0, 20)
    script.end_boot("crash_pattern", DEBUGCTL, 0)
    without_flush = surviving(script, *unflushed, 20)
    flushed = spin_into_bts(script, 1, 20)
    script.call("do_wbinvd")
    area, buffer = spin_into_bts(script, 2, 6)
    script.call("do_clflush", area)
    script.call("do_clflushopt", buffer + 63)
    script.call("do_clwb", buffer + 128)
    script.end_boot("crash_pattern", DEBUGCTL, 0)
    with_wbinvd, by_line = surviving(script, *flushed, 20), surviving(script, area, buffer, 6)
    script.power_off()
    script.run(tmp_path, "--reset", "lossy")

    assert without_flush() == (12, list(range(12)))
    assert with_wbinvd() == (20, list(range(20)))
    assert by_line() == (6, [0, 1, 2, 5])


def test_lossy_reset_drops_every_unflushed_store_in_the_cached_range(tmp_path):
    script = Script()
    early, flushed, unflushed = (CANARY_ADDRESS + 64 * line for line in range(3))
    outside = CANARY_ADDRESS + (1 << 20)
    script.store(early, 1)
    script.call("do_wbinvd")
    for address in (early, flushed, unflushed, outside):
        script.store(address, 2)
    script.call("do_clflush", flushed)
    ring = spin_into_bts(script, 0, 20)
    script.end_boot("crash_pattern", DEBUGCTL, 0)
    words = list(map(script.load, (early, flushed, unflushed, outside)))
    records = surviving(script, *ring, 20)
    script.power_off()
    script.run(tmp_path, "--reset", "lossy", "--cached", "256M+1M")

    assert values(words) == [1, 2, 0, 2]
    assert records() == (12, list(range(12)))


def test_amd_chipset_notes_the_cause_of_each_reset(tmp_path):
    script = Script("zen2")
    reasons = [script.call("do_load32", RESET_REASON)]
    for ending in (("crash_pattern", DEBUGCTL, 0), ("do_reset", RESET_CONTROL, 0x06),
                   ("do_reset", RESET_CONTROL, 0x0E), ("do_reset", KEYBOARD_COMMAND, 0xFE)):
        script.end_boot(*ending)
        reasons.append(script.call("do_load32", RESET_REASON))
    for bit in (22, 20):
        script.call("do_store32", RESET_REASON, 1 << bit)
        reasons.append(script.call("do_load32", RESET_REASON))
    script.power_off()
    script.run(tmp_path)
    assert values(reasons) == [0, 1 << 23, 1 << 19, 1 << 20, 1 << 22 | 1 << 20, 1 << 20, 0]


def test_unmapped_bts_in_ring_0_is_a_triple_fault(tmp_path):
    script = Script()
    script.wrmsr(DS_AREA, 5 << 30)
    script.end_boot("near_pattern", DEBUGCTL, 0xC0)
    assert script.run(tmp_path, "--boots", "1") == ["boot 1: triple fault"]


def test_cpu_without_tracing_still_has_a_branch_log(tmp_path):
    script = Script("none")
    absent = (DEBUGCTL, DS_AREA, LBR_CTL, LBR_DEPTH, LBR_SELECT, LBR_TOS, LER_FROM, 0x680, 0x570)
    accesses = [*map(script.rdmsr, absent), *(script.wrmsr(number, 0) for number in absent)]
    harmless_msr = 0x175
    for pattern in PATTERNS:
        script.call(pattern, harmless_msr)
    script.end_boot("crash_pattern", harmless_msr)
    script.run(tmp_path, "--boots", "1", "--smp", "2", "--branch-log", tmp_path / "log")

    assert {access.fault for access in accesses} == {GP}
    first, second = read_branch_log(tmp_path / "log")
    assert (first.boot, first.cause, first.cpu, first.rip) == (1, "triple-fault", 0, at("last_to"))
    assert (second.boot, second.cause, second.cpu) == (1, "triple-fault", 1)
    log = [(*branch, kind) for branch, kind in zip(first.branches, first.kinds)]
    assert len(log) == 131072
    assert log[-1] == (at("last"), at("last_to"), "jmp")
    for kinds in PATTERNS.values():
        expected = [(at(name), at(name + "_to"), kind) for name, kind in kinds.items()]
        start = log.index(expected[0])
        assert log[start:start + len(expected)] == expected


def test_a_delayed_reset_lets_the_cpu_run_on_after_a_request_but_not_after_a_triple_fault(tmp_path):
    script = Script()
    script.end_boot("do_reset", RESET_CONTROL, 0x06)
    script.end_boot("crash_pattern", DEBUGCTL, 0)
    script.power_off()
    endings = script.run(tmp_path, "--reset-delay", "0.2", "--branch-log", tmp_path / "log")

    assert endings == ["boot 1: reset request", "boot 2: triple fault", "boot 3: power-off"]
    request, crash = read_branch_log(tmp_path / "log")
    assert request.branches[-1][1] == at("do_hang")
    assert crash.branches[-1:] == branches("last")
