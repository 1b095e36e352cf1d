# .github/workflows/mcp.yml. Put the repository that you take the action from in place of OWNER.
name: MCP
on: [push, pull_request]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Install what your server needs here.
      - uses: OWNER/pytest-mcp-layers@main
