"""One screen of 80 by 25 says where the machine died, why, and what to do next."""

import re
import subprocess

from tests.scores import crashes
from tests.support import linux, vm
from tests.support.paths import PAYLOADS
from tests.vm import labelled_truth, linux_crash

COLUMNS, ROWS = 80, 25


def first_page(run: vm.Run) -> str:
    """The saved text up to the next step. It must have been on the console, and fit there."""
    text = run.captures[0].with_suffix(".txt").read_text()
    page = re.match(r"(?s:.*?)\nNext .*\n(       .*\n)*", text)[0]
    assert page in run.serial
    assert page.count("\n") <= ROWS - 3 and max(map(len, text.splitlines())) < COLUMNS
    return page


def function_at(payload: str, offset: str) -> str:
    return subprocess.check_output(["addr2line", "-f", "-e", PAYLOADS / f"{payload}.so", offset],
                                   text=True).split()[0]


def test_linux_under_grub_and_kaslr_gets_the_names_of_its_functions(tmp_path):
    """The firmware may reuse the RAM of the kernel's symbols, which leaves link addresses."""
    run = linux_crash.through_grub(tmp_path, screenshot=tmp_path / "screen.png")
    page, victim = first_page(run), linux_crash.VICTIM
    linked = f"vmlinux {linux.address_of('6.1', victim):#x}"
    assert re.search(f"CPU 0 stopped just after ({victim}|{linked})\n", page)
    assert f"Linux  {linux.release('6.1')}, build id " in page
    assert (tmp_path / "screen.png").read_bytes().startswith(b"\x89PNG")


def test_a_newer_kernels_layout_of_symbols_is_read_too(tmp_path):
    files = {"vmlinuz": linux.kernel("6.12"), **vm.payload_files("power_off"),
             "plant": linux.plant_orders("6.12", linux_crash.VICTIM)}
    config = "loader vmlinuz\noptions nokaslr\nfallback power_off.efi\ntimeout 0\n"
    run = linux_crash.boot(vm.make_esp(tmp_path / "esp", config, files), tmp_path / "out")
    assert f"CPU 0 stopped just after {linux_crash.VICTIM}\n" in first_page(run)


def test_the_folded_branches_unfold_to_the_emulators_own_log(tmp_path):
    run = vm.crash(tmp_path, "labelled", "trace lbr\noptions long")
    assert "000001.lbr, on the EFI partition" in first_page(run)
    page = run.captures[0].with_suffix(".txt").read_text().rpartition("oldest first")[2]
    base = labelled_truth.load_address(run.resets[0])
    runs: list[tuple[int, list]] = []
    rows = re.findall(r"^x?(\d*) +([|]?) *\S+[+](\w+) +-> \S+[+](\w+)", page, re.M)
    for rounds, bar, *ends in rows:
        runs += [] if bar else [(int(rounds or 1), [])]
        runs[-1][1].append(tuple(base + int(end, 16) for end in ends))
    unfolded = [branch for rounds, branches in runs for branch in branches * rounds]
    assert unfolded == run.resets[0].branches[-32:] and len(rows) < 32


def test_where_the_monitor_can_run_it_is_the_next_step(tmp_path):
    page = first_page(vm.crash(tmp_path, "labelled", cpu="zen4"))
    assert "ended in a triple fault" in page and "press C" in page


def test_without_catch_a_broken_idt_is_a_guess_and_an_unused_empty_one_is_none(tmp_path):
    """The kernel's image also holds a null IDT, which neither of these crashes loads."""
    names = ["gates_not_present", "stack_read_only"]
    crashes.run_all(tmp_path / "crashes", names, crashes.SETUPS["zen4"])
    broken, sound = ((tmp_path / f"crashes/{name}.log").read_text() for name in names)
    assert re.search(r"Cause \(guessed\): The IDT's gates for #PF and #DF are not present", broken)
    assert "Not known: whether" in broken and "press C" in broken
    assert "press C" in sound and "Cause" not in sound


def test_a_caught_crash_shows_its_cause_and_chain_after_a_power_cut(tmp_path):
    run = vm.crash(tmp_path, "labelled", "catch yes", cpu="zen4", reset="cold")
    page = first_page(run)
    assert function_at("labelled", re.search(r"caught at labelled.efi\+(\w+)", page)[1]) == "fatal"
    assert re.search(r"Cause: .*IDT(?s:.*)  1\. #UD\n(?s:.*)#DF(?s:.*)shutdown\n", page)
