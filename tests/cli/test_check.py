"""`lbrdump check`, on made-up /proc and /sys trees. tests/vm/test_linux.py runs it in a guest."""

import struct

import pytest

from tests.support import captures, lbrdump, vm
from tests.support.paths import BUILD

INTEL, AMD = "GenuineIntel", "AuthenticAMD"
DEBUG_STORE = "dts pebs bts"


def system(folder, vendor=INTEL, family=6, model=0x97, flags=f"{DEBUG_STORE} arch_lbr intel_pt",
           **files):
    cpuinfo = (f"processor\t: 0\nvendor_id\t: {vendor}\ncpu family\t: {family}\n"
               f"model name\t: A CPU\nmodel\t\t: {model}\n"
               f"flags\t\t: fpu {flags}\nvmx flags\t: bts unrestricted_guest\n\n")
    texts = {"proc/cpuinfo": cpuinfo, **files}
    return vm.write_files(folder, {name: text.encode() for name, text in texts.items()})


def checks(root, status=0):
    found = lbrdump.report("check", "--root", root, status=status)["checks"]
    assert all("remedy" in each for each in found.values() if each["status"] != "yes")
    return {key: " / ".join(each.values()) for key, each in found.items()}


@pytest.mark.parametrize("machine, status, expected", [
    ({}, 0, {"lbr": "yes / architectural", "bts": "yes", "pebs": "yes", "pt": "yes"}),
    ({"model": 0x5e, "flags": f"{DEBUG_STORE} intel_pt pti"}, 0,
     {"lbr": "yes / legacy LBR x32", "bts": "pti=off", "pt": "PT excludes BTS and LBR"}),
    ({"model": 0x7e, "flags": "dts intel_pt"}, 0, {"bts": "MISC_ENABLE", "pt": "yes"}),
    ({"model": 0x17, "flags": DEBUG_STORE}, 0, {"lbr": "limited", "pt": "flag intel_pt is absent"}),
    ({"model": 0x8a, "flags": "dtsx"}, 1, {"lbr": "not in lbrshim's table", "bts": "flag dts"}),
    ({"model": 0x5e, "flags": "hypervisor"}, 1,
     dict.fromkeys(["lbr", "bts", "pebs", "pt"], "hypervisor")),
    ({"vendor": AMD, "family": 25, "flags": "amd_lbr_v2"}, 0,
     {"lbr": "LbrExtV2", "bts": "only Intel"}),
    ({"vendor": AMD, "family": 23, "flags": ""}, 0, {"lbr": "limited / one last-branch pair"})])
def test_each_recorder_has_its_reason(tmp_path, machine, status, expected):
    found = checks(system(tmp_path, **machine), status)
    assert {key: text for key, text in expected.items() if text not in found[key]} == {}


@pytest.mark.parametrize("files, key, expected", [
    ({"proc/sys/kernel/perf_event_paranoid": "3\n"}, "perf", "limited / perf_event_paranoid is 3"),
    ({"proc/sys/kernel/perf_event_paranoid": "-1\n"}, "perf", "yes"),
    ({"sys/kernel/security/lockdown": "none [integrity] confidentiality\n"}, "dev_mem",
     "no / lockdown (integrity)"),
    ({"sys/kernel/security/lockdown": "[none] integrity\n"}, "dev_mem", "yes"),
    ({}, "shim", "no / lbrshim has not run, and cannot"),
    ({"sys/firmware/efi/systab": ""}, "shim", "no / lbrshim has not run in this boot"),
    ({"sys/firmware/acpi/tables/LBRS": ""}, "shim", "yes"),
    ({}, "self_test", "unknown"),
    ({"efi/EFI/lbrshim/selftest.txt": "lbr: lost\nresult: partly works: x\n"}, "self_test",
     "limited")])
def test_what_stands_in_the_way_is_named(tmp_path, files, key, expected):
    root = system(tmp_path, **files)
    assert checks(root)[key].startswith(expected)
    assert expected.split(" / ")[-1] in lbrdump.text("check", "--root", root)


@pytest.mark.parametrize("machine, status, expected", [
    ({"flags": "vmx ept", "model": 0x8a}, 0, "yes / the CPU can run the monitor"),
    ({"flags": "vmx", "model": 0x8a}, 1, "no / this CPU lacks the nested paging"),
    ({}, 0, "the firmware has locked it off / if the firmware's setup"),
    ({"flags": "hypervisor"}, 1, "turn on nested virtualisation"),
    ({"vendor": AMD, "flags": "svm npt"}, 0, "lbrdump install --once --catch"),
    ({"flags": "vmx ept", "efi/EFI/lbrshim/selftest.txt": "monitor: fails: x\n"}, 1,
     "no / the self-test says of the monitor: fails")])
def test_it_tells_whether_the_monitor_can_run(tmp_path, machine, status, expected):
    assert expected in checks(system(tmp_path, **machine), status)["catch"]


def test_svm_that_is_listed_but_locked_off_is_found(tmp_path):
    root = system(tmp_path, vendor=AMD, flags="svm npt", **{"dev/cpu/0/msr": ""})
    with (root / "dev/cpu/0/msr").open("r+b") as registers:
        registers.seek(0xc0010114)
        registers.write(struct.pack("<Q", 0x18))
    assert "locked SVM off / turn on SVM Mode" in checks(root)["catch"]
    (root / "dev/cpu/0/msr").unlink()


@pytest.mark.parametrize("flags, boot_flags, expected", [
    ("arch_lbr", 12, "yes / this boot runs under the monitor"),
    ("vmx ept", 4, "limited / 'catch' was asked for, but")])
def test_it_tells_whether_this_boot_is_under_the_monitor(tmp_path, flags, boot_flags, expected):
    root = system(tmp_path, flags=flags, **{"sys/firmware/acpi/tables/LBRS": ""})
    boot = captures.Record(captures.BOOT, struct.pack("<28xI", boot_flags))
    captures.write(root / "efi/EFI/lbrshim/state", [boot])
    assert checks(root)["catch"].startswith(expected)


def test_without_proc_it_says_so(tmp_path):
    result = lbrdump.run("check", "--root", tmp_path)
    assert result.returncode == 3 and "/proc/cpuinfo" in result.stderr


def self_test(reset, model=0x97):
    cpu = f"cpu: A CPU, family 0x6, model {model:#x}, stepping 2"
    return {"efi/EFI/lbrshim/selftest.txt": f"{cpu}\nreset: {reset}: x\nresult: works: x\n"}


@pytest.mark.parametrize("files, expected", [
    ({}, "leaves it off until"), (self_test("init"), "refuses it without an address filter"),
    (self_test("warm"), "under 'trace auto' too"), (self_test("upgraded"), "'trace auto' too")])
def test_the_pt_row_says_what_trace_auto_will_do(tmp_path, files, expected):
    assert expected in checks(system(tmp_path, **files))["pt"]


def test_pt_is_not_recommended_unfiltered_after_init_on_any_model(tmp_path):
    root = system(tmp_path, model=0x9e, **self_test("init", model=0x9e))
    assert "pt-filter kernel" in checks(root)["pt"]


def test_the_self_test_of_another_board_counts_for_nothing(tmp_path):
    root = system(tmp_path, **self_test("warm"))
    vm.write_files(root, {"sys/firmware/dmi/tables/DMI": b"\2\6\0\0\1\2Acme\0Z9\0\0"})
    found = checks(root)
    assert "leaves it off until" in found["pt"] and "this board" in found["self_test"]


def test_an_init_that_the_shim_has_seen_outweighs_the_self_test(tmp_path):
    root = system(tmp_path, **self_test("warm"))
    history = captures.Record(captures.HISTORY, struct.pack("<3I", 7, 7, 0))
    captures.write(root / "efi/EFI/lbrshim/state", [history])
    assert "refuses it without an address filter" in checks(root)["pt"]


def test_the_self_test_of_another_cpu_counts_for_nothing(tmp_path):
    found = checks(system(tmp_path, **self_test("warm", model=0x9)))
    assert "leaves it off until" in found["pt"]
    assert found["self_test"].startswith("unknown") and "of another CPU" in found["self_test"]


def esp_with(folder, config):
    program = BUILD / "payloads/power_off.efi"
    vm.write_files(folder, {"EFI/Debian/GrubX64.efi": program, "initrd": b"x",
                            "cut.efi": program.read_bytes()[:5000],
                            "EFI/lbrshim/lbrshim.efi": BUILD / "lbrshim.efi",
                            "EFI/lbrshim/lbrshim.conf": config})
    return folder / "EFI/lbrshim/lbrshim.conf"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sound_configuration_is_shown_as_the_shim_reads_it(tmp_path, encoding):
    text = 'LOADER = /efi/debian/grubx64.EFI\r\noptions "a #b" # c\r\ninitrd\tinitrd\r\n'
    answer = lbrdump.report("check", esp_with(tmp_path, text.encode(encoding)))
    assert answer["problems"] == [] and answer["esp"] == str(tmp_path)
    assert answer["loader"] == {"path": r"\efi\debian\grubx64.EFI", "options": "a #b",
                                "initrds": [r"\initrd"]}


GOOD = b"loader EFI/debian/grubx64.efi\n"


@pytest.mark.parametrize("config, expected", [
    (GOOD + b"\ncolour blue", "line 3: unknown key 'colour'"),
    (GOOD + b"timeout soon", "line 2: timeout 'soon' is ignored"),
    (b"", "names no loader"), (b"loader gone.efi", "gone.efi does not exist"),
    (b"loader EFI", "is not a file"), (b"loader initrd", "is not an EFI program"),
    (b"loader cut.efi", "is cut short"), (b"loader efi/lbrshim/LBRSHIM.efi", "the shim itself"),
    (GOOD + b"initrd initrd\ninitrd gone", r"initrd \gone"),
    (GOOD + b"fallback old", r"fallback \old"), (GOOD + b"fallback-options a", "but no fallback"),
    (GOOD + b"#" * 65536, "larger than 64 KiB")], ids=lambda value: repr(value[-20:]))
def test_each_mistake_in_a_configuration_is_named(tmp_path, config, expected):
    path = esp_with(tmp_path, config)
    assert expected in lbrdump.text("check", path, status=1)
    assert len(lbrdump.report("check", path, status=1)["problems"]) == 1


def test_a_draft_is_checked_against_the_mounted_esp_or_the_one_named(tmp_path):
    draft = vm.write_files(tmp_path, {"draft": GOOD + b"initrd gone"}) / "draft"
    assert "were not looked for" in lbrdump.text("check", draft, "--root", tmp_path)
    esp_with(tmp_path / "efi", b"")
    for option in (["--root", tmp_path], ["--esp", tmp_path / "efi"]):
        assert "/efi/gone does not exist" in lbrdump.text("check", draft, *option, status=1)
    assert "No such file" in lbrdump.run("check", tmp_path / "gone").stderr


@pytest.mark.parametrize("config, expected", [
    (GOOD, "yes"), (GOOD + b"colour blue", "limited"), (b"loader gone", "no")])
def test_plain_check_has_a_row_for_the_installed_configuration(tmp_path, config, expected):
    esp_with(system(tmp_path) / "boot/efi", config)
    assert checks(tmp_path)["config"].startswith(expected)


@pytest.mark.parametrize("spoil", [lambda data: b"", lambda data: data[:-9],
                                   lambda data: data[:50] + b"\xff" + data[51:]])
def test_a_damaged_newest_capture_is_said_and_the_whole_one_before_it_offered(tmp_path, spoil):
    whole = captures.pack([captures.harvest(), captures.lbr([(0x1000, 0x2000)])])
    folder = vm.write_files(system(tmp_path) / "efi" / vm.CAPTURES,
                            {"000001.lbr": whole, "000002.lbr": b"junk", "000003.lbr": whole})
    assert lbrdump.run("--root", tmp_path).stderr == ""
    (folder / "000003.lbr").write_bytes(spoil(whole))
    for text in (lbrdump.run("--root", tmp_path).stderr, checks(tmp_path)["captures"]):
        assert "000003.lbr, is damaged" in text and f"lbrdump {folder}/000001.lbr" in text
