"""Which instruction of a window is blamed. Each program jumps there, and dies at `fatal`."""

import pytest

from tests.cli.program import tool
from tests.support import captures, lbrdump

SOURCE = """.globl _start
_start: {before}
leap:   jmp {target}
        int3
window: {window}
        jmp _start
        .data
table:  .quad 0
"""


def explain(folder, window, before="nop", target="window"):
    source, program = folder / "window.s", folder / "window"
    source.write_text(SOURCE.format(before=before, window=window, target=target))
    tool("gcc", "-nostdlib", "-static", "-no-pie", source, "-o", program)
    at = {name: int(value, 16)
          for value, _, name in map(str.split, tool("nm", program).splitlines())}
    branches = [(0x7e000000, at["_start"]), (at["leap"], at[target])]
    capture = captures.write(folder / "crash.lbr", captures.bts(branches))
    return lbrdump.report(capture, "--image", f"{program}@0"), at


def suspects_of(report):
    return [lbrdump.address_of(suspect) for suspect in report["verdict"]["suspects"]]


@pytest.mark.parametrize("window, reason", [
    ("fatal: invpcid (%rsp), %rax", "'invpcid (%rsp), %rax' faults unless"),
    ("fatal: invept (%rsp), %rax", "'invept (%rsp), %rax' faults unless the CPU is in VMX"),
    ("fatal: vmwrite %rax, %rbx", "VMX operation"), ("fatal: clgi", "EFER.SVME"),
    ("fatal: fninit", "CR0.TS"), ("fatal: stac", "SMAP"), ("fatal: rdpkru", "CR4.PKE"),
    ("fatal: rdpmc", "counter"), ("fatal: fxrstor (%rsp)", "misaligned"),
    ("fatal: lock cmpxchg16b (%rsp)", "aligned to 16"),
    ("push $0x102; fatal: popf; nop", "trap flag"), ("fatal: xor %esp, %esp; push %rax", "zero")])
def test_an_instruction_with_a_condition_is_the_suspect(tmp_path, window, reason):
    report, at = explain(tmp_path, "nop; " + window)
    assert suspects_of(report) == [at["fatal"]]
    assert reason in report["verdict"]["summary"]


@pytest.mark.parametrize("window", [
    "endbr64", "prefetchw (%rax)", "lfence", "tzcnt %eax, %ebx", "push $2; popf", "pushf; popf"])
def test_one_that_every_cpu_runs_is_none(tmp_path, window):
    assert suspects_of(explain(tmp_path, window)[0]) == []


@pytest.mark.parametrize("before, window, is_suspect", [
    ("pxor %xmm0, %xmm0", "vpxor %ymm0, %ymm0, %ymm0", True),
    ("vzeroupper", "vpxord %zmm0, %zmm0, %zmm0", True),
    ("vzeroupper", "vpxor %ymm0, %ymm0, %ymm0", False), ("vzeroupper", "pxor %xmm0, %xmm0", False)])
def test_a_vector_unit_that_works_vouches_for_no_wider_one(tmp_path, before, window, is_suspect):
    report, at = explain(tmp_path, window, before)
    assert suspects_of(report) == [at["window"]] * is_suspect


def test_a_weak_suspect_leaves_room_for_a_plain_access(tmp_path):
    verdict = explain(tmp_path, "stac; mov (%rbx), %rax")[0]["verdict"]
    assert "may have" in verdict["summary"]
    assert "a plain memory access there faulted" in verdict["alternatives"]


def test_a_direct_branch_into_data_does_not_ask_for_the_file_that_was_given(tmp_path):
    report, _ = explain(tmp_path, "nop", target="table")
    assert "table, which is data" in report["verdict"]["summary"]
    assert "--image" not in str(report["verdict"])
