# .github/workflows/mcp.yml. It expects pytest-mcp-layers as a submodule in .ci/mcp-layers.
name: MCP
on: [push, pull_request]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Install what your server needs here. The action sets up the sandbox.
      - uses: ./.ci/mcp-layers
