"""Eight cheap targets, which between them have each transport, each verdict and each layer to blame."""

EXPECTED = {
    "stdio": ("passed", None, None),
    "http": ("passed", None, None),
    "sse": ("passed", None, None),
    "bad-build": ("failed", "setup", "build.succeeds"),
    "bad-logic": ("failed", "layer1", "unit.tests-pass"),
    "dies": ("failed", "layer2", "server.stays-up"),
    "bad-name": ("failed", "layer3", "schema.names"),
    "no-program": ("error", "setup", "start.possible"),
}

_CONFIGURATION = """
    [targets.stdio]
    build = ["{python}", "-c", "open('builds', 'a').write('x')"]
    command = ["{python}", "stdio.py"]
    unit.command = ["{python}", "-c", "open('unit-runs', 'a').write('x')"]
    calls = [{ tool = "divide", arguments = { a = 6, b = 3 }, equals = 2 }]

    [targets.bad-build]
    build = ["{python}", "-c", "import absent"]
    command = ["{python}", "stdio.py"]

    [targets.http]
    extends = "stdio"
    command = ["{python}", "web.py", "{port}"]
    url = "http://127.0.0.1:{port}/mcp"

    [targets.sse]
    command = ["{python}", "sse.py", "{port}"]
    url = "http://127.0.0.1:{port}/sse"

    [targets.bad-logic]
    command = ["{python}", "stdio.py"]
    unit.junit = "failed.xml"

    [targets.dies]
    command = ["{python}", "dies.py"]
    calls = [{ tool = "divide", arguments = { a = 6, b = 3 }, equals = 2 }]

    [targets.bad-name]
    command = ["{python}", "bad_name.py"]

    [targets.no-program]
    command = ["no-such-program"]
"""


def write_into(project):
    project.write("mcp-layers.toml", _CONFIGURATION)
    project.write("failed.xml", '<testsuite><testcase name="divides"><failure message="got 3"/></testcase></testsuite>')
    project.server(name="stdio.py")
    project.server('transport = "http"', "web.py")
    project.server('transport, path, revisions = "sse", "/sse", LEGACY', "sse.py")
    project.server("def run_divide(self, a, b): self.exit(3)", "dies.py")
    project.server('tools = [tool("notes.list", folder="string")]', "bad_name.py")


def verdicts(ran):
    return {one["name"]: (one["verdict"], one["layer"], one["cause"] and one["cause"]["check"]) for one in ran.result["targets"]}


def outcomes(ran):
    """All that must not depend on how the work is shared."""
    return [
        (one["name"], one["layers"], sorted((item["id"], item["outcome"]) for item in one["items"]))
        for one in ran.result["targets"]
    ]
