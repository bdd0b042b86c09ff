"""Ordinary code that resembles a cause of death must not be blamed in place of the real one."""

import pytest

from tests.cli.program import tool
from tests.cli.examples import BASE, Example
from tests.support import captures, lbrdump

LOW = 0x200000


def explain(folder, source, *routes, base=BASE):
    """Each route is one CPU's LBR."""
    text, program = folder / "example.s", folder / "example"
    text.write_text(f".globl _start\n_start:{source}\n")
    tool("gcc", "-nostdlib", "-static", f"-Wl,-Ttext={base:#x}", text, "-o", program)
    example = Example(program, {name: int(value, 16) for value, _, name
                                in map(str.split, tool("nm", program).splitlines())})
    tool("objcopy", "--wildcard", "--strip-symbol=.*", program)
    captures.write(example.capture, [
        captures.harvest(cpus=len(routes)),
        *(captures.lbr(example.branches(route), cpu) for cpu, route in enumerate(routes))])
    return lbrdump.report(*example.inputs)["verdict"]


SHUFFLE = "mov %eax, %edx; shl $13, %edx; xor %edx, %eax\n"


@pytest.mark.parametrize("rounds, last", [
    (3, "nop"), (9, "mov seed(%rip), %eax"), (9, "mov %rdi, %rax")])
@pytest.mark.parametrize("entry", [".again>.loop", ".resume>.loop"])
def test_arithmetic_on_ints_is_still_64_bit_code(tmp_path, rounds, last, entry):
    verdict = explain(tmp_path, f"""
        .resume: iretq
        .loop:   {SHUFFLE * rounds}
        .again:  jnz .loop
        .call:   call plain
        plain:   {last}; ret
        seed:    .long 1""", entry + " .again>.loop" * 30 + " .call>plain", base=LOW)
    assert (verdict["window"]["bits"], verdict["suspects"]) == (64, [])


def test_the_32_bit_start_of_a_64_bit_kernel_is_told_by_its_instructions(tmp_path):
    verdict = explain(tmp_path, """
        .code32
        .loop:  mov %eax, table(,%ecx,8); add $0x200000, %eax; add $1, %ecx; cmp $512, %ecx
        .again: jne .loop
                mov root, %edx; mov %edx, %cr3; mov %cr4, %eax; or $32, %eax; mov %eax, %cr4
                mov $0xc0000080, %ecx; rdmsr; or $256, %eax; wrmsr
                mov %cr0, %eax; or $0x80000000, %eax; mov %eax, %cr0; ret
        root:   .long 0
        table:  .skip 4096""", " .again>.loop" * 32, base=LOW)
    assert verdict["window"]["bits"] == 32


def test_a_32_bit_load_does_not_become_one_from_an_address_that_is_not_canonical(tmp_path):
    verdict = explain(tmp_path, """
        .code32
        .go:    jmp load
        load:   mov root, %eax; mov %eax, %cr3; mov %cr0, %eax; ret
        root:   .long 0""", ".go>load", base=LOW)
    assert verdict["window"]["bits"] == 32 and "cr3" in verdict["suspects"][0]["instruction"]


KERNEL = """
    .switch:    call switch_mm
    switch_mm:  mov %rdi, %cr3; ret
    .work:      call walk
    walk:       push %rbx; dec %edi; jz .out
    .deeper:    call walk
    .out:       pop %rbx; ret
    .ask:       call other_cpu_in_panic
    other_cpu_in_panic: mov 0x100(%rip), %eax; ret
    .boot:      call init_panic
    init_panic: call switch_mm
    .count:     call write_msr
    write_msr:  wrmsr; ret
    .break:     call lose_idt
    lose_idt:   lidt (%rsp); nop; mov (%rax), %rax; ud2
    .give_up:   call kpanic
    kpanic:     cli; hlt; ret"""
DIES = ".switch>switch_mm"
WALKS = ".work>walk" + " .deeper>walk" * 3


@pytest.mark.parametrize("routes", [
    [DIES, WALKS], [DIES, ".ask>other_cpu_in_panic"], [".boot>init_panic init_panic>switch_mm"]])
def test_a_strong_suspect_outweighs_a_shallow_recursion_or_a_name(tmp_path, routes):
    verdict = explain(tmp_path, KERNEL, *routes)
    assert (verdict["kind"], verdict["cpu"]) == ("fault-in-window", 0)
    assert "stopped at switch_mm" in verdict["summary"]


@pytest.mark.parametrize("route, kind", [(WALKS, "stack-overflow"), (".give_up>kpanic", "oops")])
def test_with_nothing_against_them_they_are_a_guess(tmp_path, route, kind):
    verdict = explain(tmp_path, KERNEL, route)
    assert verdict["kind"] == kind and "CPU 0 probably" in verdict["summary"]


def test_a_cpu_that_had_to_fault_outweighs_one_that_could_have(tmp_path):
    verdict = explain(tmp_path, KERNEL, ".count>write_msr", ".break>lose_idt")
    assert "CPU 1 most likely stopped at lose_idt" in verdict["summary"]
    assert "'wrmsr' at write_msr" in verdict["alternatives"][-1]


def test_of_two_cpus_that_could_have_faulted_neither_is_called_likely(tmp_path):
    verdict = explain(tmp_path, KERNEL, ".count>write_msr", DIES)
    assert "CPU 1 may have stopped at switch_mm" in verdict["summary"]
