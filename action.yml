name: mcp-layers
description: Test an MCP server in three layers (unit, protocol, agent), and name the one that fails.
branding:
  icon: layers
  color: blue

inputs:
  config:
    description: The configuration file. Left out, mcp-layers.toml.
    default: ""
  baseline:
    description: A file of accepted findings, from `mcp-layers baseline`.
    default: ""
  shard:
    description: The part of the targets to test, such as 2/4.
    default: ""
  args:
    description: More arguments for the command, quoted as in a shell. Nothing in them is expanded.
    default: ""
  merge:
    description: A pattern of artifact names, such as mcp-layers-job-*. Their results are merged, and nothing is tested.
    default: ""
  artifact:
    description: The name of the artifact that keeps the reports. Each job needs its own. Empty uploads nothing.
    default: mcp-layers
  python:
    description: The Python, 3.11 or newer, to install into and to run with. It is what {python} means in the configuration.
    default: python
  install:
    description: Whether to install this version of pytest-mcp-layers. Say false if an earlier step installs it.
    default: "true"
  sandbox:
    description: Whether to install bubblewrap and allow user namespaces on a Linux runner, so that every tool can be called.
    default: "true"
  working-directory:
    description: The folder to run in.
    default: .

outputs:
  reports:
    description: The folder that holds result.json, report.html and junit.xml.
    value: ${{ steps.run.outputs.reports }}

runs:
  using: composite
  steps:
    # Inputs reach the scripts as variables, so that no input is ever read as shell code.
    # -P keeps the working folder off sys.path, so that a pip.py or a shlex.py in the tested repository is not imported.
    - name: Install
      if: inputs.install == 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PYTHON: ${{ inputs.python }}
      run: |
        "$INPUT_PYTHON" -P -m pip install --quiet "$GITHUB_ACTION_PATH"

    # If this fails, the run says that it has no sandbox. That is an error only for a target that demands one.
    - name: Set up the sandbox
      if: inputs.sandbox == 'true' && inputs.merge == '' && runner.os == 'Linux'
      shell: bash
      run: |
        as_root=$([ "$(id -u)" -eq 0 ] || echo "sudo -n")
        if ! command -v bwrap >/dev/null; then
          { $as_root apt-get update -qq && $as_root apt-get install -y -qq bubblewrap; } >/dev/null ||
            echo "::warning::bubblewrap could not be installed."
        fi
        if [ "$(sysctl -n kernel.apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
          $as_root sysctl -q kernel.apparmor_restrict_unprivileged_userns=0 || echo "::warning::User namespaces stay restricted."
        fi

    - name: Download the jobs' results
      if: inputs.merge != ''
      uses: actions/download-artifact@v7
      with:
        pattern: ${{ inputs.merge }}
        path: ${{ runner.temp }}/mcp-layers-jobs

    - name: Run
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_MERGE: ${{ inputs.merge }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/mcp-layers.XXXXXX")
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        if [ -n "$INPUT_MERGE" ]; then
          # One artifact alone is unpacked without a folder of its own.
          shopt -s nullglob
          set -- "$RUNNER_TEMP"/mcp-layers-jobs/{.,*}/result*.json
          if [ $# = 0 ]; then
            echo "::error::No artifact that matches the merge pattern holds a result.json."
            exit 1
          fi
          set -- merge "$@"
        else
          set -- check ${INPUT_CONFIG:+"--config=$INPUT_CONFIG"} ${INPUT_BASELINE:+"--baseline=$INPUT_BASELINE"} \
            ${INPUT_SHARD:+"--shard=$INPUT_SHARD"}
        fi
        "$INPUT_PYTHON" -P -c 'import os, shlex, sys
        from mcp_layers.cli import main
        sys.argv += shlex.split(os.environ["INPUT_ARGS"])
        sys.exit(main())' "$@" --json "$reports/result.json" --html "$reports/report.html" --junit "$reports/junit.xml"

    - name: Keep the reports
      if: always() && inputs.artifact != '' && steps.run.outputs.reports != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.reports }}
        overwrite: true
