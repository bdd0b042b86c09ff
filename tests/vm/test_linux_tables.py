"""A module breaks one of Linux's tables, under Debian's shim and GRUB, with no monitor."""

from pathlib import Path

import pytest

from tests.support import chains, lbrdump, linux, module, vm

SERIES = "6.1"
LAST_WORDS = "the last words of this kernel"
# These keep Linux below the memory that the next boot's firmware uses, so that its tables survive.
OPTIONS = f"{linux.CONSOLE} nokaslr mem=512M"
# For each word of lbrcrash.ko: the table, and the function that broke it.
TRUTH = {"empty-idt": ("idt", "load_empty_idt"),
         "empty-root": ("page-tables", "load_empty_root"),
         "clear-root": ("page-tables", "clear_ring")}


def crash(folder: Path, word: str, config: str, **machine: object) -> vm.Run:
    script = f"{module.LOAD}echo {LAST_WORDS} >/dev/kmsg\ncrash 1 {word}"
    files = {"vmlinuz": linux.kernel(SERIES),
             "initrd": module.make_initrd(folder / "initrd", SERIES, script),
             **chains.grub_files(f"linux /vmlinuz {OPTIONS}\ninitrd /initrd")}
    esp = vm.make_esp(folder / "esp", f"{chains.THROUGH_GRUB}timeout 0\n{config}\n", files)
    run = vm.boot(esp, folder / "out", boots=2, smp=2, memory="1G", timeout=900, **machine)
    assert run.resets[0].cause == "triple-fault"
    return run


def leading_cause(run: vm.Run) -> dict:
    verdict = lbrdump.report(run.captures[0], *module.files_option(SERIES))["verdict"]
    assert verdict["cpu"] == 1 and verdict["kind"] in ("fault-in-window", "exception-loop")
    return verdict["causes"][0]


@pytest.mark.parametrize("word", TRUTH)
def test_pt_names_the_table_and_the_function(tmp_path, word):
    run = crash(tmp_path, word, "trace lbr pt\nsave-memory yes", cpu="alderlake")
    cause = leading_cause(run)
    assert (cause["in"], cause["set_by"]["symbol"]) == TRUTH[word]
    assert LAST_WORDS in lbrdump.text(run.captures[0])


@pytest.mark.parametrize("word", ["empty-root", "clear-root"])
def test_lbr_alone_names_the_table(tmp_path, word):
    run = crash(tmp_path, word, "", cpu="zen4")
    cause = leading_cause(run)
    assert (cause["in"], cause["basis"]) == (TRUTH[word][0], "guessed")
    assert LAST_WORDS.encode() not in run.captures[0].read_bytes()


def test_lbr_alone_calls_an_old_lidt_no_hang(tmp_path):
    """Intel's boards give no reason for the reset, and the lidt is older than the trace."""
    run = crash(tmp_path, "empty-idt", "trace lbr", cpu="skylake")
    verdict = lbrdump.report(run.captures[0], *module.files_option(SERIES))["verdict"]
    assert (verdict["kind"], verdict["cpu"]) == ("hang-or-fault", 1)
    assert verdict["suspects"][0]["symbol"] == "wait_without_gates"
    assert "not known" in verdict["summary"] and "--catch" in verdict["next_step"]
