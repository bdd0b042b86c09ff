"""An ordinary reboot is no crash, and a crash in the middle of a shutdown is one."""

import re

import pytest

from tests.support import lbrdump, linux, module, vm
from tests.support.linux import by_boot
from tests.support.paths import BUILD, PAYLOADS
from tests.vm.reboots import (LOW_IN_RAM, REUSES_LOW_MEMORY, SYSRQ, linux_through_grub, names_of,
                              started)

KEXEC = f"chores kexec /vmlinuz '{linux.CONSOLE} panic=-1 nosmp {LOW_IN_RAM}'"
# The alarm must not go off before the machine sleeps, even on a busy host.
SUSPEND = "echo +30 >/sys/class/rtc/rtc0/wakealarm; echo mem >/sys/power/state"


@pytest.mark.parametrize("series, cpu", [("6.1", "alderlake"), ("6.12", "skylake"),
                                         ("6.12", "zen2"), ("backports", "zen4")])
def test_linux_reboots_with_no_mark_and_only_its_panic_is_a_crash(tmp_path, series, cpu):
    run = linux_through_grub(tmp_path, series,
                             {1: "reboot -f", 2: SYSRQ.format("b"), 3: SYSRQ.format("c")}, cpu=cpu)
    assert [reset.cause for reset in run.resets if reset.cpu == 0] == ["request"] * 3
    assert started(run) == ["loader"] * 3 + ["fallback"]
    assert all(line.startswith("starting ") for line in run.shim_lines[:3])
    assert names_of(run) == ["000001.lbr"]
    result = lbrdump.run(run.captures[0])
    assert "log ends in a panic" in " ".join(result.stdout.split())
    assert "rebooted on purpose" not in result.stdout


def test_each_of_linuxs_ways_to_reset_is_no_crash(tmp_path):
    scripts = {number: f"echo {way} >/sys/kernel/reboot/type; echo warm >/sys/kernel/reboot/mode; "
                       "reboot -f" for number, way in enumerate(["efi", "pci", "kbd"], 1)}
    run = linux_through_grub(tmp_path, "6.1", scripts)
    assert started(run) == ["loader"] * len(run.shim_lines) == ["loader"] * 4 and not run.captures


def crashes_with_the_module(folder, *scripts, **machine):
    """Each script gets a boot of its own. The fallback between them reboots at once."""
    numbered = {2 * index + 1: script for index, script in enumerate(scripts)}
    esp = module.make_esp(folder, "6.1", module.LOAD + by_boot(numbered),
                          "fallback crash_reboot.efi\nfallback-options acpi",
                          programs=[module.CHORES], files={"vmlinuz": linux.kernel("6.1")})
    vm.write_files(esp, vm.payload_files("crash_reboot"))
    run = vm.boot(esp, folder / "out", boots=2 * len(scripts), smp=2, timeout=1800, **machine)
    assert started(run) == ["loader", "fallback"] * len(scripts)
    assert names_of(run) == [f"{number + 1:06}.lbr" for number in range(len(scripts))]
    return run


def assert_blames_the_test_module(run, index):
    verdict = lbrdump.report(run.captures[index], *module.files_option("6.1"))["verdict"]
    (truth,) = [reset for reset in run.resets
                if (reset.boot, reset.cpu) == (2 * index + 1, verdict["cpu"])]
    assert truth.cause == "triple-fault" and verdict["suspects"][0]["symbol"] == "lose_the_idt"
    assert lbrdump.address_of(verdict["suspects"][0]) == truth.rip


def test_a_crash_late_in_a_shutdown_or_after_kexec_is_one(tmp_path):
    run = crashes_with_the_module(tmp_path, "crash 0 at-shutdown; reboot -f", KEXEC)
    assert_blames_the_test_module(run, 0)
    (truth,) = [reset for reset in run.resets if (reset.boot, reset.cpu) == (3, 0)]
    trace = lbrdump.trace_of(lbrdump.report(run.captures[1]), "lbr")
    assert "Unable to mount root fs" in run.serial
    assert lbrdump.addresses(trace) == truth.branches[-32:]


def test_a_crash_while_going_to_sleep_or_waking_is_one(tmp_path):
    run = crashes_with_the_module(tmp_path, f"crash 0 at-suspend; {SUSPEND}",
                                  f"crash 0 at-resume; {SUSPEND}", cpu="skylake")
    assert_blames_the_test_module(run, 0)
    assert_blames_the_test_module(run, 1)


@pytest.mark.parametrize("reset", ["warm", "wiped"])
def test_with_the_module_a_reboot_leaves_no_capture(tmp_path, reset):
    scripts = {1: "reboot -f", 2: SYSRQ.format("b") if reset == "warm" else "reboot -f"}
    run = module.run(tmp_path, "6.12", "insmod /lbrhook.ko\n" + by_boot(scripts), smp=2, boots=3,
                     reset=reset)
    assert started(run) == ["loader"] * 3 and not run.captures


def test_reboots_of_a_kernel_of_ones_own_leave_the_only_crash_alone(tmp_path):
    """The ESP has room for little more than the crash."""
    files = {**vm.payload_files("crash_reboot", "crash_deep", "power_off"),
             "other-system": bytes(60 << 20)}
    esp = vm.make_esp(tmp_path / "esp", "loader crash_deep.efi\noptions low\ntimeout 0\n"
                                        "fallback power_off.efi\n", files)
    run = vm.boot(esp, tmp_path / "crash", boots=2, esp_size="100M", timeout=600)
    crash = run.captures[0].read_bytes()
    vm.write_files(run.esp, {vm.CONFIG: b"loader crash_reboot.efi\noptions firmware\n"
                                        b"fallback power_off.efi\n"})
    run = vm.boot(run.esp, tmp_path / "reboots", boots=4, esp_size="100M", timeout=600)
    assert started(run) == ["loader"] * 4 and "branches from" not in run.serial
    assert sum("cannot tell" in line and "asked for" in line for line in run.shim_lines) == 3
    assert run.captures[0].read_bytes() == crash and names_of(run)[-1] == "000004-unclear.lbr"

    listed = lbrdump.report("list", run.esp)["captures"]
    outcomes = [each["capture"]["outcome"] for each in listed]
    assert outcomes[0] == "crashed" and set(outcomes[1:]) == {"unclear"}
    assert "unclear" in lbrdump.text("list", run.esp).splitlines()[-1]
    assert "cannot tell from a reboot" in " ".join(lbrdump.text(run.captures[-1]).split())
    (tmp_path / "efi").symlink_to(run.esp)
    plain = lbrdump.run("--root", tmp_path)
    assert plain.stdout.startswith("Capture 1:") and "Capture 4 is newer" in plain.stderr


@pytest.mark.parametrize("way, cpu, config, why", [
    ("acpi", "zen2", "", "asked for the reset"), ("acpi", "skylake", "trace pt", "are lost"),
    ("keyboard", "core2", "trace bts\nbts-keep yes", "asked for the reset")],
    ids=["amd", "pt", "bts"])
def test_a_reboot_starts_no_fallback_under_any_recorder(tmp_path, way, cpu, config, why):
    run = vm.crash(tmp_path, "crash_reboot", f"options {way}\n{config}", cpu=cpu)
    assert started(run) == ["loader"] * 2 and why in run.serial


@pytest.mark.parametrize("cpu", ["skylake", "alderlake"])
def test_a_reboot_whose_code_the_firmware_overwrites_is_no_crash(tmp_path, cpu):
    run = vm.crash(tmp_path, "crash_reboot", "options low", cpu=cpu, **REUSES_LOW_MEMORY)
    assert run.resets[0].cause == "request"
    assert started(run) == ["loader"] * 2 and "their code are lost" in run.serial


def test_an_idle_cpu_beside_an_untraced_one_proves_no_crash(tmp_path):
    """The other CPU could have asked for the reset, and would have left the same trace."""
    run = vm.crash(tmp_path, "crash_interrupt", "options idle", smp=2)
    assert names_of(run) == ["000001-unclear.lbr"] and "untraced CPU" in run.serial


@pytest.mark.parametrize("work, firmware", [("", {}), ("reload", {}), ("", REUSES_LOW_MEMORY)],
                         ids=["plain", "system", "overwritten"])
def test_an_untraced_cpus_reboot_is_no_crash_though_the_traced_one_was_at_work(tmp_path, work,
                                                                               firmware):
    run = vm.crash(tmp_path, "second_cpu", f"options reboot {work}", smp=2, **firmware)
    assert {reset.cause for reset in run.resets} == {"request"}
    assert started(run) == ["loader"] * 2 and names_of(run) == ["000001-unclear.lbr"]
    assert "untraced CPU" in run.serial
    assert "is not known" in lbrdump.report(run.captures[0])["verdict"]["summary"]


def test_a_kernel_that_cannot_start_another_cpu_crashes(tmp_path):
    run = vm.crash(tmp_path, "crash_paging", "options misaligned", smp=2, **REUSES_LOW_MEMORY)
    assert run.resets[0].cause == "triple-fault"
    assert started(run) == ["loader", "fallback"] and names_of(run) == ["000001.lbr"]


def test_an_invalid_opcode_beside_an_untraced_cpu_is_a_crash(tmp_path):
    run = vm.crash(tmp_path, "second_cpu", "options idle", smp=2)
    assert started(run) == ["loader", "fallback"] and names_of(run) == ["000001.lbr"]


def test_auto_stops_arming_pt_once_it_has_run_on(tmp_path):
    """The self-test saw a warm reset, and the board answers later ones with INIT."""
    run = vm.crash(tmp_path, "power_off", "selftest yes")
    assert "PT (" in run.shim_lines[-1]
    config = b"loader crash_deep.efi\noptions high\ntimeout 0\n"
    vm.write_files(run.esp, {vm.CONFIG: config, **vm.payload_files("crash_deep")})
    run = vm.boot(run.esp, tmp_path / "init", boots=2, reset="init")
    assert ["PT (" in line for line in run.shim_lines if line.startswith("starting")] == [True,
                                                                                          False]
    vm.write_files(run.esp, {"EFI/BOOT/BOOTX64.EFI": PAYLOADS / "bypass.efi", "first": b"1",
                             "lbrshim.efi": BUILD / "lbrshim.efi", "lbrshim.conf": config})
    run = vm.boot(run.esp, tmp_path / "bypass", boots=2, reset="init")
    assert re.search(r"canary: Success, (\d+) words changed", run.serial)[1] == "0"
