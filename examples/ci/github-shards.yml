# .github/workflows/mcp.yml, for many targets. It expects pytest-mcp-layers as a submodule in .ci/mcp-layers.
name: MCP
on: [push, pull_request]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Install what your servers need here. The action sets up the sandbox.
      - uses: ./.ci/mcp-layers
        with:
          shard: ${{ matrix.shard }}/2
          artifact: mcp-layers-job-${{ matrix.shard }}

  # Make this the required check. GitHub counts a skipped job as a pass, so it runs whatever became of the shards.
  verdict:
    needs: check
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: ./.ci/mcp-layers
        with:
          merge: mcp-layers-job-*
      # A job that is run again and dies early leaves the result of its first attempt behind.
      - name: Fail if a shard's job did
        if: needs.check.result != 'success'
        run: exit 1
