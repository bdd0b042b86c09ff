"""What Linux's log in RAM does and does not prove about the reset."""

import pytest

from tests.support import lbrdump, linux, module, vm
from tests.support.linux import by_boot
from tests.vm import linux_crash
from tests.vm.reboots import (LOW_IN_RAM, REUSES_LOW_MEMORY, SYSRQ, linux_through_grub, names_of,
                              started)

# Linux then moves its log out of its image, as it does on a machine with many CPUs.
LARGE_LOG = "log_buf_len=1M"
# Linux writes the caches back when an MTRR changes.
FLUSH_CACHES = "echo 'base=0x100000000 size=0x1000 type=uncachable' >/proc/mtrr"
CLEAR_CR3 = bytes.fromhex("31c0 0f22d8")  # xor %eax, %eax; mov %rax, %cr3


def test_a_large_log_is_read_though_the_trampoline_is_overwritten(tmp_path):
    run = linux_through_grub(tmp_path, "6.1", {1: SYSRQ.format("b"), 2: SYSRQ.format("c")},
                             LARGE_LOG, **REUSES_LOW_MEMORY)
    assert started(run) == ["loader"] * 2 + ["fallback"] and names_of(run) == ["000001.lbr"]


@pytest.mark.parametrize("victim, options", [
    ("rest_init", ""), ("clear_bss", ""), ("sched_init", LARGE_LOG)],
    ids=["early", "empty", "large"])
def test_linuxs_log_shows_a_crash_where_the_last_branches_are_lost(tmp_path, victim, options):
    files = {"vmlinuz": linux.kernel("6.1"), **vm.payload_files("power_off"),
             "plant": linux.plant_orders("6.1", victim, 5, linux.TRIPLE_FAULT)}
    config = (f"loader vmlinuz\noptions {linux.CONSOLE} panic=-1 {LOW_IN_RAM} {options}\n"
              "fallback power_off.efi\ntimeout 0\ntrace pt\n")
    run = linux_crash.boot(vm.make_esp(tmp_path / "esp", config, files), tmp_path / "out", smp=2)
    assert run.resets[0].cause == "triple-fault"
    assert started(run) == ["loader", "fallback"] and names_of(run) == ["000001.lbr"]


def without_lbrhook(folder, scripts, options="", plant=None, **machine):
    """The kernel in the initrd can start with /second, an initrd that reboots at once."""
    second = linux.make_initrd(folder / "second", "reboot -f")
    esp = module.make_esp(folder, "6.1", "insmod /lbrcrash.ko\n" + by_boot(scripts),
                          options=f"{LOW_IN_RAM} {options}", programs=[module.CHORES],
                          files={"vmlinuz": linux.kernel("6.1"), "second": second})
    if plant:
        vm.write_files(esp, {"plant": plant})
    return linux_crash.boot(esp, folder / "out", smp=2, boots=len(scripts) + 1, timeout=300,
                            **machine)


@pytest.mark.parametrize("flush", [FLUSH_CACHES, "true"], ids=["last", "since-init"])
def test_a_reboot_that_drops_its_last_lines_from_the_caches_is_no_crash(tmp_path, flush):
    run = without_lbrhook(tmp_path, {1: f"{flush}; {SYSRQ.format('b')}"}, reset="lossy",
                          cached="16M+752M")
    assert started(run) == ["loader"] * 2 and names_of(run) == ["000001-unclear.lbr"]


def test_a_missing_line_shows_a_crash_once_a_reboot_has_kept_its_own(tmp_path):
    run = without_lbrhook(tmp_path, {1: "crash 1 triple", 2: "reboot -f", 3: "crash 1 triple"})
    assert started(run) == ["loader"] * 3 + ["fallback"]
    assert names_of(run) == ["000001-unclear.lbr", "000002.lbr"]


def test_an_untraced_reboot_shows_that_too_until_another_loses_its_line(tmp_path):
    scripts = {1: "reboot -f", 3: "crash 1 triple", 5: f"{FLUSH_CACHES}; reboot -f",
               6: f"{FLUSH_CACHES}; {SYSRQ.format('b')}"}
    esp = module.make_esp(tmp_path, "6.1", "insmod /lbrcrash.ko\n" + by_boot(scripts),
                          options=LOW_IN_RAM)
    config = (esp / vm.CONFIG).read_bytes()
    vm.write_files(esp, {vm.CONFIG: config + b"trace off\n"})
    run = vm.boot(esp, tmp_path / "untraced", smp=2, boots=2, timeout=300)
    vm.write_files(run.esp, {vm.CONFIG: config})
    run = vm.boot(run.esp, tmp_path / "crash", smp=2, boots=2, timeout=300)
    assert started(run) == ["loader", "fallback"]
    run = vm.boot(run.esp, tmp_path / "lossy", smp=2, boots=3, timeout=300, reset="lossy",
                  cached="16M+752M")
    assert started(run) == ["loader"] * 3
    assert names_of(run) == ["000001.lbr", "000002-unclear.lbr", "000003-unclear.lbr"]


def test_an_oops_that_starts_kdump_is_a_crash(tmp_path):
    script = (f"chores kdump /vmlinuz '{linux.CONSOLE} nr_cpus=1 reset_devices' /second; "
              "crash 0 call")
    run = without_lbrhook(tmp_path, {1: script}, "crashkernel=192M oops=panic")
    assert "Restarting system" in run.serial and "Kernel panic" not in run.serial
    assert started(run) == ["loader", "fallback"] and names_of(run) == ["000001.lbr"]
    for text in run.serial, lbrdump.text(run.captures[0], "--kernel", linux.kernel("6.1")):
        assert "read the dump that kdump saved" in text and "read the panic" not in text


def test_a_reboot_after_kexec_is_no_crash(tmp_path):
    script = f"dmesg -n 7; chores kexec /vmlinuz '{linux.CONSOLE} nosmp nokaslr' /second"
    run = without_lbrhook(tmp_path, {1: script})
    assert "] kexec_core: Starting new kernel" in run.serial
    assert started(run) == ["loader"] * 2 and not run.captures


@pytest.mark.parametrize("cpu, name", [("alderlake", "000001-unclear.lbr"), ("zen4", "000001.lbr")])
def test_a_triple_fault_after_linux_has_logged_its_restart_is_kept(tmp_path, cpu, name):
    plant = linux.plant_orders("6.1", "native_machine_shutdown", 5, CLEAR_CR3)
    run = without_lbrhook(tmp_path, {1: "reboot -f"}, plant=plant, cpu=cpu)
    assert "Restarting system" in run.serial and run.resets[0].cause == "triple-fault"
    assert names_of(run) == [name]
    verdict = lbrdump.report(run.captures[0], "--kernel", linux.kernel("6.1"))["verdict"]
    assert verdict["kind"] == "fault-in-window" and "native_machine_shutdown" in verdict["summary"]
