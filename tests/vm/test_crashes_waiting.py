"""Resets that no instruction's fault explains: interrupts, hangs, reboots and panics."""

import re

from tests.support import lbrdump
from tests.support.crashes import crash_fixture, scenarios

crash = crash_fixture()


def assert_interrupt_is_blamed(answer, sti: int, lidt: int):
    (cause,) = answer.verdict["causes"]
    assert answer.kind == "fault-in-window"
    assert "an interrupt that it could not deliver" in answer.verdict["summary"]
    assert (cause["in"], lbrdump.address_of(cause["set_by"])) == ("idt", lidt)
    assert {sti, lidt} <= set(answer.suspects) & set(answer.listed("state_changes"))
    assert re.search("Or: .*reset button", answer.prose)


@scenarios("interrupt spin skylake lbr")
def test_interrupt_in_a_loop_that_fills_the_trace(crash):
    for answer in crash.answers:
        assert_interrupt_is_blamed(answer, crash.label("spin_sti"), crash.label("spin_lidt"))
        assert crash.truth.branches[-1][1] in answer.suspects
        assert all(change.get("inferred") for change in answer.verdict["state_changes"])
        assert answer.lines(r"^ +jcc .* x32$")


@scenarios("interrupt idle alderlake bts")
def test_interrupt_in_a_halt(crash):
    for answer in crash.answers:
        assert_interrupt_is_blamed(answer, crash.label("idle_sti"), crash.label("idle_lidt"))
        assert crash.instructions("idle", "hlt")[0] in answer.suspects


@scenarios("reboot acpi skylake lbr", "reboot cf9 alderlake lbr", "reboot keyboard skylake bts",
           "reboot triple alderlake lbr")
def test_reboot_is_no_crash(crash):
    requests = [*crash.instructions("write_register", "out"),
                crash.instructions("restart_by_port_cf9", "out")[-1],
                *crash.instructions("restart_by_keyboard", "out"),
                *crash.instructions("restart_by_triple_fault", "int3")]
    is_triple_fault = crash.truth.cause == "triple-fault"
    for answer in crash.answers:
        assert answer.report["capture"]["outcome"] == ("crashed" if is_triple_fault else "unclear")
        assert answer.kind == "reboot"
        assert answer.suspects[0] in requests
        assert "on purpose" in answer.verdict["summary"]


@scenarios("panic no-root skylake bts")
def test_panic_before_a_reboot_is_an_oops(crash):
    assert crash.named.kind == "oops"
    assert crash.named.suspects[0] in crash.function("mount_root")
    assert "keyboard controller" in crash.named.verdict["summary"]


@scenarios("panic no-root skylake bts")
def test_reboot_without_names_allows_for_a_panic(crash):
    assert crash.bare.kind == "reboot"
    assert "panic" in crash.bare.prose and "no crash" not in crash.bare.prose


@scenarios("panic no-root alderlake lbr")
def test_short_trace_inside_a_panic_invents_no_caller(crash):
    assert crash.named.kind == "oops"
    assert "entered from" not in crash.named.verdict["summary"]
    assert any("what called panic" in unknown for unknown in crash.named.verdict["not_known"])


@scenarios("hang spin alderlake lbr")
def test_spin_has_both_readings(crash):
    assert crash.truth.cause == "button"
    for answer in crash.answers:
        assert answer.kind == "hang-or-fault"
        assert answer.suspects[0] in crash.function("spin_lock")
        assert "reset button" in answer.verdict["summary"]
        assert "an interrupt that it could not deliver" in answer.verdict["summary"]
        assert answer.lines(r"^ +(jcc|jmp) .* x\d\d$")


@scenarios("hang unoptimized skylake bts")
def test_spin_that_reloads_its_pointer_is_no_walk_through_memory(crash):
    for answer in crash.answers:
        assert answer.kind == "hang-or-fault"
        assert answer.suspects[0] in crash.function("wait_for_flag")


@scenarios("hang halt skylake bts")
def test_halt_with_interrupts_off_is_a_hang(crash):
    for answer in crash.answers:
        assert answer.kind == "hang"
        assert answer.suspects == crash.instructions("give_up", "hlt")
        assert "interrupt" not in answer.verdict["summary"]


@scenarios("hang exception skylake lbr")
def test_halt_after_an_exception_blames_the_fault(crash):
    ((fault, _),) = crash.branches("exception")
    assert fault in crash.function("read_boot_parameters")
    for answer in crash.answers:
        assert answer.kind == "hang"
        assert answer.suspects[0] == answer.landmark("first_fault") == fault


@scenarios("hang report alderlake lbr")
def test_last_exception_registers_reach_past_a_long_handler(crash):
    before = crash.truth.branches[crash.truth.branches.index(crash.branches("exception")[0]) - 1]
    for answer in crash.answers:
        trace = lbrdump.trace_of(answer.report, "lbr")
        assert before not in lbrdump.addresses(trace)
        assert lbrdump.addresses({"branches": [trace["last_exception"]]}) == [before]
        assert answer.kind == "hang"
        assert answer.suspects[0] == crash.label("failed_check")
    assert re.search(r"Last exception.* -> check_boot_parameters", crash.named.prose)
