"""lbrhook.ko while nothing crashes: its switches, perf, hotplug, sleep and shutdown."""

import json
import re
import shutil
import subprocess

import pytest

from tests.support import lbrdump, linux, module
from tests.support.paths import BUILD

DEBUGCTL, PT_POINTER, PT_CONTROL, ARCH_LBR_CONTROL = "0x1d9", "0x561", "0x570", "0x14ce"
ROUNDS, CROWDED_ROUNDS = 200, 5
RECORD = "perf record -q -N -B --no-bpf-event --synth=no -o"
PERF, LAPS = shutil.which("perf"), BUILD / "guest/laps"
DISK = "".join(f"insmod /{name}.ko 2>/dev/null\n" for name in (
    "virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci",
    "virtio_blk"))


def enabled(run, name: str) -> list[int]:
    return [value & 1 for value in module.numbers(run, name)]


def user_branches(run, name: str, folder) -> set[str]:
    """As the host's perf reads the guest's file."""
    (folder / name).write_bytes(bytes.fromhex(linux.received(run, name)[1]))
    text = subprocess.check_output([PERF, "script", "-i", folder / name, "-F", "brstack"],
                                   text=True, stderr=subprocess.DEVNULL)
    return set(re.findall(r"0x(\w+)/0x\w+/", text))


@pytest.mark.parametrize("series", module.series("6.1"))
def test_switches_perf_and_suspend(tmp_path, series):
    script = f"""dmesg -c >/dev/null; insmod /msr.ko
state() {{ send $1-lbr on_each_cpu {DEBUGCTL}; send $1-pt on_each_cpu {PT_CONTROL}; }}
{RECORD} /tmp/alone -b -e branches:u -c 1009 laps many
send alone xxd -p /tmp/alone
{RECORD} /tmp/early -a -b -e branches:u -c 1009 sh -c 'insmod /lbrhook.ko recorders=pt; laps many
    sleep 1; dmesg >/tmp/during'
send during cat /tmp/during; sleep 1; state resumed
{RECORD} /tmp/beside -b -e branches:u -c 1009 laps many
send beside xxd -p /tmp/beside; sleep 1
send live lbrdump live --json --last 1
echo 'user:x:9:9::/:/bin/sh' >/etc/passwd; send user su user -c 'lbrdump live'
set_param recorders lbr; state lbr
send export lbrdump export live --format brstack --cpu 1
{RECORD} /tmp/pt -e intel_pt//u laps; send pt xxd -p /tmp/pt; sleep 1
for word in 0 y off on n 1; do echo $word >/proc/sys/kernel/lbr_debug
    echo $(cat /proc/sys/kernel/lbr_debug) $(msr 1 {DEBUGCTL}); done >/tmp/words
send words cat /tmp/words
send refused sh -c 'echo maybe >/proc/sys/kernel/lbr_debug'
set_param recorders lbr,etm; set_param pebs 3; set_param filter 'Kernel, calls'
send filter on_each_cpu 0x1c8
set_param filter auto; set_param recorders pt
echo +15 >/sys/class/rtc/rtc0/wakealarm; echo mem >/sys/power/state; state woken
rmmod lbrhook; state unloaded
insmod /lbrhook.ko lbr_debug=off; state off
set_param lbr_debug y; send log dmesg; reboot -f"""
    run = module.run(tmp_path, series, script, "pt-size 16K",
                     cpu="skylake", smp=2, boots=1, programs=[PERF, LAPS, BUILD / "lbrdump"],
                     files={"etc/passwd": b""})
    log = linux.received(run, "log")[1]
    assert not module.COMPLAINT.findall(log)
    during = linux.received(run, "during")[1]
    assert "yielding PT to perf" in during and "resuming" not in during
    assert "resuming PT" in log and "yielding LBR to perf" in log and "resuming LBR" in log
    for name, lbr, pt in [("resumed", 0, 1), ("lbr", 1, 0), ("woken", 0, 1), ("unloaded", 0, 0),
                          ("off", 0, 0)]:
        assert (enabled(run, f"{name}-lbr"), enabled(run, f"{name}-pt")) == ([lbr] * 2, [pt] * 2)
    assert "Waking up from system sleep state S3" in log

    def in_laps(name):
        return {source for source in user_branches(run, name, tmp_path) if len(source) == 6}
    assert len(in_laps("alone")) >= 8 and in_laps("beside") == in_laps("alone")
    assert bytes([0x02, 0x82] * 8) in bytes.fromhex(linux.received(run, "pt")[1])

    assert [value & 1 for value in module.numbers(run, "words")] == [0, 0, 1, 1] * 3
    assert "'maybe' is not" in log and "'lbr,etm' is not" in log and "pebs: '3' is not" in log
    assert module.numbers(run, "filter") == [0x1c6] * 2
    status, text = linux.received(run, "live")
    live = json.loads(text[text.index("{"):])
    assert live["capture"]["outcome"] == "running" and len(live["cpus"]) == 2
    status, text = linux.received(run, "export")
    assert status == 0 and re.search(r" 0xffffffff\w{8}/0xffffffff\w{8}/", text)
    status, text = linux.received(run, "user")
    assert status == 3 and "root" in text


@pytest.mark.parametrize("series", module.series("6.12"))
def test_reboot_and_hibernation_are_no_crash_and_the_resumed_kernel_is_traced(tmp_path, series):
    script = f"""{DISK}chores swap /dev/vda
echo /dev/vda1 >/sys/power/resume
{module.LOAD}
if swapon /dev/vda1; then
    echo reboot >/sys/power/disk; echo 0 >/sys/power/image_size
    echo disk >/sys/power/state; echo "guest: resumed"; crash 1 triple
fi
mkswap /dev/vda1; sync; reboot -f"""
    run = module.run(tmp_path, series, script, "trace lbr pt\npt-filter kernel\npt-size 16K",
                     smp=2, boots=4, memory="512M",
                     programs=[module.CHORES])
    assert [reset.cause for reset in run.resets if reset.cpu == 0] == [
        "request", "request", "triple-fault"]
    assert "guest: resumed" in run.serial and len(run.captures) == 1
    assert not [line for line in run.shim_lines if "no trace" in line]
    answer = lbrdump.report(run.captures[0], *module.files_option(series))
    assert answer["verdict"]["cpu"] == 1
    assert answer["verdict"]["suspects"][0]["symbol"] == "lose_the_idt"
    assert {file["placed_by"] for file in answer["files"]} == {"build-id"}


@pytest.mark.parametrize("series", module.series("6.1"))
def test_the_shims_pt_is_adopted_and_runs_on_into_kexec(tmp_path, series):
    """Only start_kernel() is traced, so whatever the ring holds is older than the module."""
    only_early = lbrdump.text("filter", "start_kernel", "--kernel", linux.kernel(series))
    script = f"""insmod /msr.ko; send before msr 0 {PT_POINTER}
insmod /lbrhook.ko; send after on_each_cpu {PT_POINTER}; send pt on_each_cpu {PT_CONTROL}
chores kexec /vmlinuz 'console=ttyS0 no_timer_check panic=-1 nosmp'"""
    run = module.run(tmp_path, series, script, f"trace lbr pt\n{only_early}", smp=2, boots=1,
                     programs=[module.CHORES], files={"vmlinuz": linux.kernel(series)})
    (before,), (after, fresh) = module.numbers(run, "before"), module.numbers(run, "after")
    after, before, fresh = (divmod(value, 1 << 32)[::-1] for value in (after, before, fresh))
    assert after >= before > fresh and enabled(run, "pt") == [1, 1]
    second_kernel = run.serial[run.serial.index("Linux version"):]
    assert "Unable to mount root fs" in second_kernel
    assert "PT is enabled at boot" in second_kernel


@pytest.mark.parametrize("series", module.series("6.12"))
def test_200_rounds_leave_no_warning(tmp_path, series):
    """In the first rounds the four run side by side, with PT. That is too slow for all of them."""
    script = f"""dmesg -c >/dev/null; insmod /msr.ko; insmod /lbrhook.ko
{module.NO_THROTTLING}mount --bind /dev/null /proc/kallsyms
echo 1 >/proc/sys/kernel/print-fatal-signals
hotplug() {{ online 1 1 && online 1 0; }}
switch() {{ echo $1 >/proc/sys/kernel/lbr_debug; }}
toggle() {{ switch off && switch on || [ -n "$pt" ]; }} # then it may find the module unloaded
record() {{ {RECORD} /tmp/data -b -e branches:u -c 1009 --per-thread laps; }}
reload() {{ rmmod lbrhook && insmod /lbrhook.ko $pt; }}
online 1 0; pt=recorders=lbr,pt
for round in $(seq {ROUNDS}); do
    [ $round -gt {CROWDED_ROUNDS} ] && pt=
    for job in hotplug toggle record reload; do
        ($job && echo $job >>/tmp/done) &
        [ -n "$pt" ] || wait
    done
    wait; dmesg -c >>/tmp/log; echo "guest: round $round"
done
online 1 1; sleep 1; send lbr on_each_cpu {ARCH_LBR_CONTROL}
send done sh -c 'sort /tmp/done | uniq -c'; send log cat /tmp/log"""
    run = module.run(tmp_path, series, script, "pt-size 16K", smp=2, boots=1,
                     programs=[PERF, LAPS], timeout=3000)
    log = linux.received(run, "log")[1]
    assert not module.COMPLAINT.findall(log) and "yielding LBR to perf" in log
    assert "traps:" not in log, log[log.find("traps:"):][:3000]
    assert linux.received(run, "done")[1].split()[::2] == [str(ROUNDS)] * 4
    assert enabled(run, "lbr") == [1, 1]
