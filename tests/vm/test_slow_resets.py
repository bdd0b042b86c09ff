"""A reboot is no crash on a board that lets the kernel run on for a moment after its request."""

import pytest

from tests.support import lbrdump, module, multiboot, vm
from tests.support.linux import by_boot
from tests.vm.reboots import LOW_IN_RAM, SYSRQ, linux_through_grub, names_of, started

SLOW = {"reset_delay": 0.2}
# Linux waits 15 ms for ACPI's reset, and then tries the keyboard controller.
WHILE_LINUX_WAITS = [0.005, 0.2]


@pytest.mark.parametrize("build, cpu, smp", [
    ("cf9-count-O0", "skylake", 2), ("cf9-print-O2", "alderlake", 1),
    ("keyboard-draw-O0", "alderlake", 2), ("keyboard-resume-O2", "skylake", 2),
    ("acpi-tsc-O2", "alderlake", 1), ("acpi-draw-Os", "skylake", 2),
    ("table-port_delay-O2", "skylake", 1)])
def test_a_kernel_that_runs_on_after_its_request_has_not_crashed(tmp_path, build, cpu, smp):
    run = multiboot.crash_kernel(tmp_path, f"reboot-{build}", cpu=cpu, smp=smp, **SLOW)
    assert run.resets[0].cause == "request"
    assert started(run) == ["loader"] * 2 and names_of(run) == ["000001-unclear.lbr"]
    assert "while it waits for a reset that it asked for" in run.serial
    verdict = lbrdump.report(run.captures[0])["verdict"]
    assert "reboot" in verdict["summary"] and "probably faulted" not in verdict["summary"]
    assert any("had asked for the reset" in each for each in verdict["alternatives"])
    assert all(cause["summary"].startswith("If it crashed") for cause in verdict["causes"])


@pytest.mark.parametrize("build", ["cf9-print-O2", "cf9-halt-O2"])
def test_a_fault_in_code_that_no_request_leads_to_is_a_crash(tmp_path, build):
    run = multiboot.crash_kernel(tmp_path, f"reboot-{build}", smp=2, memory="2G", **SLOW)
    assert run.resets[0].cause == "triple-fault"
    assert started(run) == ["loader", "fallback"] and names_of(run) == ["000001.lbr"]


@pytest.mark.parametrize("way", ["firmware", "acpi", "cf9", "keyboard"])
def test_each_way_to_ask_starts_the_loader_again(tmp_path, way):
    run = vm.crash(tmp_path, "crash_reboot", f"options {way}", **SLOW)
    assert started(run) == ["loader"] * 2 and names_of(run) == ["000001-unclear.lbr"]
    assert "reboot" in lbrdump.report(run.captures[0])["verdict"]["summary"]


@pytest.mark.parametrize("cpu", ["skylake", "zen2", "zen4"])
def test_linuxs_last_resort_is_no_crash(tmp_path, cpu):
    """Linux gives port 0xCF9 only 50 microseconds, and then triple-faults."""
    script = "echo pci >/sys/kernel/reboot/type; echo warm >/sys/kernel/reboot/mode; reboot -f"
    run = linux_through_grub(tmp_path, "6.1", {1: script}, cpu=cpu, **SLOW)
    assert run.resets[0].cause == "triple-fault"
    assert started(run) == ["loader"] * 2 and not run.captures


@pytest.mark.parametrize("delay", WHILE_LINUX_WAITS)
def test_only_linuxs_panic_is_a_crash(tmp_path, delay):
    scripts = {1: "reboot -f", 2: SYSRQ.format("b"), 3: SYSRQ.format("c")}
    run = linux_through_grub(tmp_path, "6.1", scripts, reset_delay=delay)
    assert started(run) == ["loader"] * 3 + ["fallback"] and names_of(run) == ["000001.lbr"]


@pytest.mark.parametrize("load, smp", [("insmod /lbrhook.ko", 2), ("true", 1)],
                         ids=["module", "one-cpu"])
def test_linuxs_wait_is_no_crash_though_its_last_lines_are_lost(tmp_path, load, smp):
    scripts = {1: "reboot -f", 2: "echo b >/proc/sysrq-trigger"}
    run = module.run(tmp_path, "6.1", f"{load}\n" + by_boot(scripts), options=LOW_IN_RAM, smp=smp,
                     boots=3, reset="lossy", cached="16M+752M", **SLOW)
    assert started(run) == ["loader"] * 3
    assert all("unclear" in name for name in names_of(run))
