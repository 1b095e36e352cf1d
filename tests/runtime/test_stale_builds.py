"""What starts after a `build` is made from today's sources, though make goes by dates."""

import asyncio
import os
import shutil

import pytest
from mcp_layers.runtime.backend import Unavailable, Workspace
from runtime.backends import first_line, says, write

pytestmark = [pytest.mark.asyncio, pytest.mark.skipif(not shutil.which("make"), reason="needs make")]

MAKEFILE = "all: out/main.py out/word.py\nout/%.py: src/%.py\n\tmkdir -p out; cp $< $@; echo $@ >> made\n"
MAKE = {"build": ["make"], "command": ["{python}", "-B", "out/main.py"]}
with_and_without_inputs = pytest.mark.parametrize("inputs", [["src"], []], ids=["build_inputs", "none"])


@pytest.fixture(autouse=True)
def sources(tmp_path):
    write(tmp_path, {"Makefile": MAKEFILE, "src/main.py": "import word", "src/word.py": "print('one')"})


@with_and_without_inputs
@pytest.mark.parametrize("date", [1e9, 100_000])
async def test_a_source_with_an_older_date_is_built(backend, tmp_path, inputs, date):
    assert await says(backend(**MAKE, build_inputs=inputs)) == "one"
    write(tmp_path, {"src/word.py": "print('two')"})
    os.utime(tmp_path / "src/word.py", (date, date))
    assert await says(backend(**MAKE, build_inputs=inputs)) == "two"
    assert (tmp_path / "src/word.py").stat().st_mtime == date


@with_and_without_inputs
async def test_an_output_that_something_else_rewrote_is_made_again_and_no_other(backend, tmp_path, inputs):
    await backend(**MAKE, build_inputs=inputs).build()
    status = (tmp_path / "out/word.py").stat()
    write(tmp_path, {"out/word.py": "print('bad')"})
    os.utime(tmp_path / "out/word.py", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert await says(backend(**MAKE, build_inputs=inputs)) == "one"
    assert (tmp_path / "made").read_text().split() == ["out/main.py", "out/word.py", "out/word.py"]


async def test_an_output_from_before_the_first_run_is_not_trusted(backend, tmp_path):
    write(tmp_path, {"out/main.py": "print('bad')"})
    assert await says(backend(**MAKE, build_inputs=["src"])) == "one"


async def test_a_source_that_the_build_formats_is_still_a_source(backend, tmp_path):
    settings = {**MAKE, "build": [["touch", "src/word.py"], ["make"]]}
    await backend(**settings).build()
    write(tmp_path, {"src/word.py": "print('two')"})
    assert await says(backend(**settings)) == "two"


async def test_a_script_that_the_build_never_writes_is_soon_known_as_such(backend, tmp_path):
    settings = {"build": ["sh", "-c", "echo x >> made"], "build_inputs": ["Makefile"], "command": ["{python}", "src/word.py"]}
    for number in range(4):
        write(tmp_path, {"src/word.py": f"print({10**number})"})
        edited = (tmp_path / "src/word.py").stat().st_mtime_ns
        assert await says(backend(**settings)) == str(10**number)
        assert (tmp_path / "src/word.py").stat().st_mtime_ns == edited
    assert (tmp_path / "made").read_text().count("x") == 2


async def test_what_the_unit_tests_or_another_target_wrote_is_not_started(backend):
    spoil = ["sh", "-c", "echo 'print(0)' > out/main.py"]
    first = backend(**MAKE, unit={"command": spoil})
    await first.build()
    await first.unit_tests()
    assert await first_line(await first.launch()) == "one"
    assert await says(backend(**{**MAKE, "build": spoil}, workspace=first.workspace)) == "0"
    assert await says(backend(**MAKE, workspace=first.workspace)) == "one"


async def test_another_run_builds_only_when_this_one_is_done(backend, tmp_path):
    first, waiting = backend(**MAKE), asyncio.Event()
    await first.build()
    other = {**MAKE, "build": ["sh", "-c", "echo 'print(0)' > out/main.py"]}
    with pytest.raises(Unavailable, match="another run was still using"):
        await backend(**other, build_timeout=0.1, workspace=Workspace(tmp_path)).build()
    second = asyncio.create_task(says(backend(**other, workspace=Workspace(tmp_path, lambda line: waiting.set()))))
    await waiting.wait()
    assert await first_line(await first.launch()) == "one"
    await first.close()
    assert await second == "0"


@with_and_without_inputs
async def test_a_source_that_is_gone_leaves_the_output(backend, tmp_path, inputs):
    write(tmp_path, {"Makefile": "all.py: $(wildcard src/w*.py)\n\tcat $^ > $@", "src/wax.py": "print('old')\n"})
    settings = {"build": ["make"], "command": ["{python}", "all.py"], "build_inputs": inputs}
    assert await says(backend(**settings)) == "old"
    (tmp_path / "src/wax.py").unlink()
    assert await says(backend(**settings)) == "one"


async def test_two_builds_that_make_one_file_from_different_sources(backend, tmp_path):
    write(tmp_path, {"Makefile": "built.py: $(SRC)\n\tcp $< $@", "src/other.py": "print('two')"})
    for source, word in [("word", "one"), ("other", "two")] * 2:
        target = backend(build=["make", f"SRC=src/{source}.py"], command=["{python}", "built.py"])
        assert await says(target) == word
        await target.close()


@pytest.mark.parametrize("pattern", ["src/**/*.py", "**/*.py", "src/*/*"])
@pytest.mark.parametrize("source", ["src/.generated/word.py", "src/more/.word.py"])
async def test_a_source_under_a_dotted_name_is_an_input(backend, tmp_path, pattern, source):
    async def builds(files):
        write(tmp_path, files)
        build = ["{python}", "-c", "open('builds', 'a').write('x')"]
        await backend(command=["server"], build=build, build_inputs=[pattern]).build()
        return len((tmp_path / "builds").read_text())

    assert await builds({source: "1", "src/more/plain.py": ""}) == 1
    assert await builds({"src/.venv/pyvenv.cfg": "", "src/.venv/a.py": "", "src/.git/a.py": ""}) == 1
    assert await builds({source: "2"}) == 2
