"""--cpu N in the text, JSON and HTML reports. In the example CPU 0 idles and CPU 2 traps."""

import pytest

from tests.cli import examples
from tests.support import lbrdump


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return examples.build(tmp_path_factory.mktemp("example"))


def test_the_text_is_about_that_cpu_and_still_gives_the_verdict(example):
    prose = " ".join(lbrdump.text("--cpu", 0, *example.inputs).split())
    assert "reads CPU 0 as if it alone had run. The verdict is: CPU 2" in prose
    assert "Reading (hang, inferred): CPU 0" in prose
    assert "CPU 0, last branches" in prose and "CPU 2, last branches" not in prose


def test_the_blamed_cpu_gives_the_usual_report(example):
    assert lbrdump.text("--cpu", 2, *example.inputs) == lbrdump.text(*example.inputs)


@pytest.mark.parametrize("view", [["--all"], ["--last", 2], ["--around", "idle"]], ids=str)
def test_a_listing_holds_only_that_cpu(example, view):
    branches = [line for line in lbrdump.text("--cpu", 0, *view, *example.inputs).splitlines()
                if " -> " in line]
    assert branches and all(line.endswith(f"-> {example.at['idle']:#x}") for line in branches)


def test_json_names_the_cpu_that_is_blamed(example):
    verdict = lbrdump.report("--cpu", 0, *example.inputs)["verdict"]
    assert (verdict["kind"], verdict["cpu"], verdict["blamed_cpu"]) == ("hang", 0, 2)


def test_the_text_inside_the_html_report_follows(example):
    assert "Reading (hang, inferred): CPU 0" in lbrdump.text("report", "--cpu", 0, *example.inputs)


@pytest.mark.parametrize("command", [[], ["--json"], ["report"]], ids=str)
def test_a_cpu_that_the_capture_lacks_is_an_error(example, command):
    result = lbrdump.run(*command, "--cpu", 7, *example.inputs)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no CPU 7" in result.stderr and "from CPU 0 to CPU 2" in result.stderr
