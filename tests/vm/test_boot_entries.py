"""The shim as the firmware's own variables and its shell start it: with words, or as a driver."""

import struct

import pytest

from tests.support import chains, lbrdump, nvram, vm
from tests.support.computer import Computer
from tests.support.labels import labels_of
from tests.support.paths import BUILD, PAYLOADS
from tests.vm import labelled_truth as truth

SHIM = "\\EFI\\lbrshim\\lbrshim.efi"
CONFIG = "EFI/lbrshim/lbrshim.conf"


def computer_with(folder, config, files=None):
    return Computer(folder, {"EFI/lbrshim/lbrshim.efi": BUILD / "lbrshim.efi",
                             CONFIG: f"timeout 0\n{config}\n".encode(),
                             **vm.payload_files("labelled", "power_off"), **(files or {})})


def queue_once(computer, words):
    nvram.add(computer.variables, "Boot00A0", nvram.load_option(SHIM, f"{words} then=00aB"))
    nvram.add(computer.variables, "Boot00AB", nvram.load_option(SHIM, "harvest"))
    nvram.add(computer.variables, "BootNext", struct.pack("<H", 0xA0))


def check_labelled_crash(capture, reset):
    lbr = lbrdump.trace_of(lbrdump.report(capture), "lbr")
    assert lbrdump.addresses(lbr)[-10:] == truth.located(reset, truth.NAMES)


def check_labelled_catch(capture):
    verdict = lbrdump.report(capture)["verdict"]
    assert verdict["recorded"] and verdict["suspects"][0]["instruction"] == "ud2"
    assert lbrdump.address_of(verdict["suspects"][0]) % 4096 == \
        labels_of("labelled")["fatal"] % 4096


def test_then_queues_a_boot_that_only_harvests(tmp_path):
    computer = computer_with(tmp_path, "loader labelled.efi",
                             {"EFI/BOOT/BOOTX64.EFI": PAYLOADS / "power_off.efi"})
    queue_once(computer, "")
    run = computer.run()
    assert run.printed.split()[1::2] == ["triple-fault", "triple-fault", "power-off"]
    assert sum(line.startswith("starting") for line in run.shim_lines) == 1
    (capture,) = run.captures
    check_labelled_crash(capture, run.resets[0])
    assert "BootNext" not in nvram.variables(computer.variables)


def test_then_holds_across_the_self_test(tmp_path):
    computer = computer_with(tmp_path, "loader power_off.efi")
    queue_once(computer, "selftest")
    run = computer.run("--boots", 2)
    assert "reset: warm" in (run.esp / "EFI/lbrshim/selftest.txt").read_text()
    assert "power_off: options <>" in run.serial and not run.captures


def test_the_shell_names_a_loader_and_its_arguments(tmp_path):
    def user(machine):
        for line in ('fs0:\\EFI\\lbrshim\\lbrshim.efi "fs0:\\my tests\\crash.efi" retry selftest',
                     'fs0:\rcd "my tests"\r\\EFI\\lbrshim\\lbrshim junk harvest off a="b c" -d'):
            machine.expect("startup.nsh")
            machine.press("\r")
            machine.expect("Shell> ")
            machine.press(line + "\r")

    computer = computer_with(tmp_path, "options unused",
                             {"my tests/crash.efi": PAYLOADS / "labelled.efi",
                              "my tests/off": PAYLOADS / "power_off.efi"})
    run = computer.run("--boots", 2, user=user)
    assert run.shim_lines[0].startswith("starting \\my tests\\crash.efi with")
    assert "labelled: the stale key was refused" in run.serial and "self-test" not in run.serial
    check_labelled_crash(run.captures[0], run.resets[0])
    assert run.shim_lines[-1].startswith("the argument 'junk' is ignored")
    assert 'power_off: options <a="b c" -d>' in run.serial


def test_the_driver_traces_whatever_the_firmware_boots(tmp_path):
    computer = computer_with(tmp_path, "bts-keep yes\ntrace lbr bts\nfallback power_off.efi",
                             {"EFI/BOOT/BOOTX64.EFI": PAYLOADS / "labelled.efi",
                              "EFI/lbrshim/driver.efi": BUILD / "lbrshim-driver.efi"})
    nvram.add(computer.variables, "Driver0000", nvram.load_option("\\EFI\\lbrshim\\driver.efi"))
    nvram.add(computer.variables, "DriverOrder", bytes(2))
    run = computer.run("--boots", 2)
    assert run.shim_lines[0].startswith("bts-keep is refused")
    assert "saved as \\EFI\\lbrshim\\captures\\000001.lbr" in run.shim_lines
    assert "the driver starts no fallback; only lbrshim.efi does" in run.shim_lines
    check_labelled_crash(run.captures[0], run.resets[0])
    answer = lbrdump.report(run.captures[0])
    assert answer["verdict"]["suspects"][0]["image"] == "BOOTX64.EFI"
    assert lbrdump.trace_of(answer, "bts")["ended"] == "exit-boot-services"


@pytest.mark.parametrize("way", ["entry", "systemd-boot"])
def test_the_driver_catches_whatever_boots_next(tmp_path, way):
    files = {"entry": {"EFI/BOOT/BOOTX64.EFI": PAYLOADS / "labelled.efi",
                       "driver.efi": BUILD / "lbrshim-driver.efi"},
             "systemd-boot": {"EFI/BOOT/BOOTX64.EFI": chains.SYSTEMD_BOOT,
                              "EFI/systemd/drivers/lbrshimx64.efi": BUILD / "lbrshim-driver.efi",
                              "loader/entries/a.conf": b"efi /labelled.efi\n"}}
    computer = computer_with(tmp_path, "catch yes", files[way])
    if way == "entry":
        nvram.add(computer.variables, "Driver0000", nvram.load_option("\\driver.efi"))
        nvram.add(computer.variables, "DriverOrder", bytes(2))
    run = computer.run("--boots", 2, "--cpu", "zen4", "--smp", 2, "--reset", "cold")
    assert run.serial.count("the record is in RAM and in NVRAM") == 2
    (capture,) = run.captures
    check_labelled_catch(capture)


def test_the_argument_catch_holds_for_one_boot(tmp_path):
    computer = computer_with(tmp_path, "loader labelled.efi")
    queue_once(computer, "catch")
    run = computer.run("--boots", 2, "--cpu", "zen4")
    assert run.printed.split()[1::2] == ["request", "triple-fault"]
    check_labelled_catch(run.captures[0])


def test_keys_hold_and_page_the_crash_screen_and_repeat_the_crash_under_the_monitor(tmp_path):
    def page_through(machine, heading):
        for expected in ("Space holds this screen", "Space shows the next page"):
            machine.expect(expected)
            machine.press(" ")
        machine.expect(heading)
        machine.expect("Space shows the next page")

    def user(machine):
        page_through(machine, "oldest first")
        machine.press("c")
        page_through(machine, "Registers of CPU 0")
        machine.press("\r")

    computer = computer_with(
        tmp_path, "loader labelled.efi\nfallback power_off.efi\ntimeout 60\noptions long")
    queue_once(computer, "")
    run = computer.run("--cpu", "zen4", user=user)
    assert run.printed.split()[1::2] == ["triple-fault", "request", "power-off"]
    assert "recorded" not in lbrdump.report(run.captures[0])["verdict"]
    check_labelled_catch(run.captures[1])
    assert "BootNext" not in nvram.variables(computer.variables)


def test_t_traces_again_after_three_strikes(tmp_path):
    def user(machine):
        for key in "Tx":
            machine.expect("press T to trace again")
            machine.press(key)

    run = computer_with(tmp_path, "", {
        "EFI/BOOT/BOOTX64.EFI": BUILD / "lbrshim.efi",
        vm.CONFIG: b"loader labelled.efi\ntrace lbr\ntimeout 0\n"}).run("--boots", 5, user=user)
    assert [line[0] for line in run.shim_lines if "in a row" in line] == ["3", "4"]
    assert sum(line.startswith("starting") for line in run.shim_lines) == 4
    assert len(run.captures) == 4 and len(run.resets) == 5
