"""What the coverage instrument makes of real processes of each language. They speak no MCP, since only their launch matters."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from mcp_layers.model.result import Facts
from mcp_layers.model.settings import Target
from mcp_layers.runtime.backend import Workspace
from mcp_layers.runtime.coverage.instrument import LineCoverage
from mcp_layers.runtime.kinds import backend_for

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
needs_java = pytest.mark.skipif(not (shutil.which("javac") and shutil.which("mvn")), reason="needs a JDK and Maven")


def measure(project, command, inputs=("a",), **settings):
    """Start a process for each input, and stop it once it has answered that. Return the coverage and the processes."""
    target, workspace = Target(command=command, **settings), Workspace(project.folder)
    instrument, facts, servers = LineCoverage("it", target, workspace), Facts(), []

    async def run():
        backend = backend_for(target, workspace, [instrument], with_unit_tests=False)
        await instrument.prepare()
        try:
            for line in inputs:
                servers.append(server := await backend.launch())
                server.stdin.write(f"{line}\n".encode())
                server.answer = (await server.stdout.readline()).decode().strip()
            await backend.stop_servers()
            await instrument.collect(facts)
        finally:
            await backend.close()

    asyncio.run(run())
    return facts.coverage, servers


def missed(coverage):
    """The text of the unreached lines, by file."""
    assert not coverage.not_measured
    return {file.path: [file.source.split("\n")[line - 1].strip() for line in file.missed] for file in coverage.files}


def other_pythons():
    """Python 3.12 changed how lines are watched, so one from the other side of that is tried too, if there is one."""
    names = ("python3.10", "python3.11") if sys.version_info >= (3, 12) else ("python3.12", "python3.13", "python3.14")
    found = filter(None, map(shutil.which, names))
    return [path for path in found if subprocess.run([path, "-c", ""], capture_output=True).returncode == 0][:1]


SHOP = '''
"""A docstring is no statement."""
import os, sys, threading
import decimal

def answer(word):
    if word == "a":
        return "first"
    if word == "crash":
        os.kill(os.getpid(), 9)
    if word == "debug":  # pragma: no cover
        return "debug"
    return "other"

def main():
    for line in sys.stdin:
        threading.Thread(target=lambda: print(answer(line.strip()), flush=True)).start()
'''


def write_shop(project, folder=""):
    project.write(f"{folder}shop/__init__.py", "")
    project.write(f"{folder}shop/tools.py", SHOP)
    project.write(f"{folder}shop/unused.py", "never = True\n")
    project.write(f"{folder}shop/tests/helpers.py", "helper = True\n")
    project.write(f"{folder}shop/__main__.py", "from shop.tools import main\nmain()\n")


@pytest.mark.parametrize("python", [sys.executable, *other_pythons()])
def test_pythons_processes_add_up_even_if_one_is_killed(project, python):
    write_shop(project)
    coverage, servers = measure(project, [python, "-m", "shop"], ["a", "crash"])
    assert missed(coverage) == {"shop/__main__.py": [], "shop/tools.py": ['return "other"'], "shop/unused.py": ["never = True"]}
    assert [(server.answer, server.status, server.log.since()) for server in servers] == [("first", -15, ""), ("", -9, "")]


def test_another_sitecustomize_still_runs(project):
    project.write("site/sitecustomize.py", "import os\nos.environ['CUSTOM'] = 'yes'\n")
    project.write("server.py", "import os\nprint(os.environ['CUSTOM'], flush=True)\n")
    coverage, [server] = measure(project, ["{python}", "server.py"], env={"PYTHONPATH": str(project.folder / "site")})
    assert (server.answer, missed(coverage)["server.py"]) == ("yes", [])


@pytest.mark.parametrize("command", [[".venv/bin/python", "-m", "shop"], [".venv/bin/shop-mcp"]])
def test_an_installed_python_program_is_told_from_its_libraries(project, command):
    venv.create(project.folder / ".venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": ".venv"})
    write_shop(project, f"{packages}/")
    project.write(f"{packages}/shop/__init__.py", "import library\n")
    project.write(f"{packages}/library.py", "theirs = True\n")
    script = f"#!{project.folder}/.venv/bin/python\nfrom shop.tools import main\nif __name__ == '__main__':\n    main()\n"
    project.write(".venv/bin/shop-mcp", script).chmod(0o755)
    coverage, _ = measure(project, command)
    assert {Path(file.path).parent.as_posix() for file in coverage.files} == {f"{packages}/shop"}
    assert missed(coverage)[f"{packages}/shop/tools.py"][0] == 'if word == "crash":'


def test_an_installed_module_counts_with_the_rest_of_its_distribution(project):
    venv.create(project.folder / ".venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": ".venv"})
    write_shop(project, f"{packages}/")
    project.write(f"{packages}/serve.py", "import library, shop.__main__\n")
    project.write(f"{packages}/library.py", "theirs = True\n")
    project.write(f"{packages}/serve-1.dist-info/RECORD", "serve.py,,\nshop/tools.py,,\n../../../bin/serve,,\n")
    names = {Path(file.path).name for file in measure(project, [".venv/bin/python", "-m", "serve"])[0].files}
    assert names == {"serve.py", "__main__.py", "tools.py", "unused.py"}


def test_sources_say_what_counts(project):
    write_shop(project)
    project.write("extra/later.py", "later = True\n")
    coverage, _ = measure(project, ["{python}", "-m", "shop"], sources=["shop/tools.py", "extra"])
    assert list(missed(coverage)) == ["extra/later.py", "shop/tools.py"]


@pytest.mark.parametrize(
    ("command", "settings", "reason"),
    [
        (["{python}", "-I", "server.py"], {}, "none of its own code was seen to run"),
        (["{python}", "launch.py"], {}, "only starts another program"),
        (["{python}", "spawn.py"], {}, "only starts another program"),
        (["sh", "-c", "read line; echo $line"], {}, "none of its own code was seen to run"),
        (["{python}", "server.py"], {"sources": ["scr"]}, "scr, which does not exist"),
    ],
)
def test_what_cannot_be_measured_has_a_reason_and_no_share(project, command, settings, reason):
    project.write("server.py", "print(input(), flush=True)\n")
    project.write("launch.py", "import os\nos.execvp('head', ['head', '-n1'])\n")
    project.write("spawn.py", "import subprocess, sys\nsys.exit(subprocess.run(['head', '-n1']).returncode)\n")
    coverage, [server] = measure(project, command, **settings)
    assert (server.answer, coverage.files, reason in coverage.not_measured) == ("a", [], True), coverage


@pytest.mark.parametrize("first", ["subprocess.check_output(['true'])", "subprocess.run(['true']); import asyncio"])
def test_a_python_server_that_runs_a_program_is_no_launcher(project, first):
    project.write("server.py", f"import subprocess\n{first}\nprint(input(), flush=True)\n")
    assert missed(measure(project, ["{python}", "server.py"])[0]) == {"server.py": []}


def test_a_server_cannot_have_any_file_put_into_the_report(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "key"
    outside.write_text("private = 1\nwords = 2\n")
    record = json.dumps([str(outside), True, 1])
    folder = "os.path.dirname(os.environ['MCP_LAYERS_COVERAGE'])"
    project.write("server.py", f"import os\nopen({folder} + '/x.python', 'w').write({record!r})\nprint(flush=True)\n")
    coverage, _ = measure(project, ["{python}", "server.py"])
    assert coverage.files and "private" not in coverage.model_dump_json()


NODE_SHOP = """
// A comment holds no code.
function answer(word) {
  /* Nor does
     this one. */
  if (word === "a") {
    return "first";
  }
  if (word === "b") {
    return "second";
  }
  if (word === "hang") {
    console.log("hanging");
    for (;;);
  }
  return "other";
}
process.stdin.on("data", (line) => console.log(answer(String(line).trim())));
"""
NOT_REACHED_IN_NODE = ['if (word === "hang") {', 'console.log("hanging");', "for (;;);", 'return "other";']


@needs_node
@pytest.mark.parametrize("name", ["server.cjs", "server.mjs"])
def test_nodes_processes_add_up_and_end_as_they_would_have(project, name):
    project.write(name, NODE_SHOP)
    coverage, servers = measure(project, ["node", name], ["a", "b"])
    assert (missed(coverage), coverage.lines) == ({name: NOT_REACHED_IN_NODE}, 10)
    assert [(server.status, server.log.since()) for server in servers] == [(-15, "")] * 2


@needs_node
def test_nodes_own_handler_of_a_signal_still_runs(project):
    project.write("server.cjs", f'process.on("SIGTERM", () => process.exit(7));\n{NODE_SHOP}')
    coverage, [server] = measure(project, ["node", "server.cjs"])
    assert (server.status, coverage.reached > 0) == (7, True)


@needs_node
def test_a_node_process_that_has_to_be_killed_is_owned_up_to(project, monkeypatch):
    monkeypatch.setattr("mcp_layers.runtime.coverage.instrument._SECONDS_TO_WRITE", 2)
    project.write("server.cjs", NODE_SHOP)
    coverage, _ = measure(project, ["node", "server.cjs"], ["hang"])
    assert (coverage.lost, "was killed before" in coverage.not_measured) == (1, True)


@needs_node
def test_a_source_map_leads_back_to_the_source(project):
    written = "type Word = string;\nconsole.log('up');\nif (!process)\n  console.log('never');\nsetInterval(Date, 999);\n"
    project.write("src/server.ts", written)
    compiled = "console.log('up'); if (!process) console.log('never');\nsetInterval(Date, 999);\n"
    project.write("dist/server.js", f"{compiled}//# sourceMappingURL=server.js.map")
    mappings = "AACA,mBACA,cACE;AACF"
    project.write("dist/server.js.map", json.dumps({"version": 3, "sources": ["../src/server.ts"], "mappings": mappings}))
    coverage, _ = measure(project, ["node", "dist/server.js"])
    assert (missed(coverage), coverage.lines) == ({"src/server.ts": ["console.log('never');"]}, 4)


@needs_node
def test_an_installed_node_program_is_told_from_its_libraries(project):
    project.write("node_modules/shop/package.json", '{"name": "shop"}')
    project.write("node_modules/shop/dist/index.js", f'require("library");{NODE_SHOP}')
    project.write("node_modules/library/index.js", "exports.theirs = true;")
    coverage, _ = measure(project, ["node", "node_modules/shop/dist/index.js"])
    assert list(missed(coverage)) == ["node_modules/shop/dist/index.js"]


@needs_node
def test_a_bundle_without_a_map_is_not_passed_off_as_the_servers_own(project):
    project.write("bundle.cjs", f"// node_modules/zod/index.js\nvar zod = {{}};{NODE_SHOP}")
    assert "bundle.cjs is bundled" in measure(project, ["node", "bundle.cjs"])[0].not_measured


@needs_node
def test_a_node_module_counts_before_anything_has_loaded_it(project):
    project.write("server.mjs", f'// import("./old.cjs")\nconst later = () => import("./later.mjs");{NODE_SHOP}')
    project.write("later.mjs", 'import "./deeper.cjs";\nimport "./server.mjs";\n')
    project.write("deeper.cjs", "exports.never = true;\n")
    project.write("old.cjs", "exports.unused = true;\n")
    found = missed(measure(project, ["node", "server.mjs"])[0])
    assert (list(found), found["deeper.cjs"]) == (["deeper.cjs", "later.mjs", "server.mjs"], ["exports.never = true;"])


@needs_node
@pytest.mark.parametrize(("started", "files"), [('"head", ["-n1"]', []), ('"node", ["shop.cjs"]', ["launch.cjs", "shop.cjs"])])
def test_a_node_launcher_alone_is_not_the_server(project, started, files):
    project.write("shop.cjs", f'require("child_process");{NODE_SHOP}process.stdin.on("data", () => process.exit());')
    # The launcher outlasts a signal until its child has ended.
    project.write("launch.cjs", f'require("child_process").execFileSync({started}, {{ stdio: "inherit" }});')
    coverage, _ = measure(project, ["node", "launch.cjs"])
    assert ([file.path for file in coverage.files], "only starts another" in coverage.not_measured) == (files, not files)


JAVA_SHOP = """
package shop;

public class Main {
    public static void main(String[] arguments) throws Exception {
        var input = new java.util.Scanner(System.in);
        while (input.hasNext()) {
            System.out.println(answer(input.next()));
        }
    }

    static String answer(String word) {
        if (word.equals("a")) {
            return library.Words.first();
        }
        if (word.equals("b")) {
            return "second";
        }
        return "other";
    }
}
"""


@needs_java
def test_the_jvms_processes_add_up_without_the_libraries_in_their_jar(project, tmp_path_factory):
    library = tmp_path_factory.mktemp("library") / "Words.java"
    library.write_text('package library; public class Words { public static String first() { return "first"; } }')
    source = project.write("src/main/java/shop/Main.java", JAVA_SHOP)
    subprocess.run(["javac", "-d", "classes", source, library], cwd=project.folder, check=True)
    subprocess.run(["jar", "cfe", "shop.jar", "shop.Main", "-C", "classes", "."], cwd=project.folder, check=True)
    coverage, _ = measure(project, ["java", "-jar", "shop.jar"], ["a", "b"])
    assert missed(coverage) == {"src/main/java/shop/Main.java": ["public class Main {", "}", 'return "other";']}

    os.remove(source)
    [file] = measure(project, ["java", "-jar", "shop.jar"])[0].files
    assert (file.path, file.source, len(file.missed)) == ("shop/Main.java", "", 5)
