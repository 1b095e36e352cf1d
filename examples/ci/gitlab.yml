# .gitlab-ci.yml, with two shards. For one job, keep only `check`, without `parallel` and `--shard`, and give it the
# artifacts of `verdict` and no `--json`.
# It expects pytest-mcp-layers as a submodule in .ci/mcp-layers.
stages: [test, report]

variables:
  GIT_SUBMODULE_STRATEGY: normal

default:
  image: python:3.12
  before_script:
    - pip install ./.ci/mcp-layers

check:
  stage: test
  parallel: 2
  before_script:
    # Install what your server needs here too. The sandbox also needs a runner that allows user namespaces, such as a privileged one.
    - apt-get update -qq && apt-get install -y -qq bubblewrap
    - pip install ./.ci/mcp-layers
  script:
    - mcp-layers check --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --json "shards/$CI_NODE_INDEX.json"
  artifacts:
    when: always
    paths: [shards/]

verdict:
  stage: report
  when: always
  script:
    - mcp-layers merge shards/*.json
  artifacts:
    when: always
    expose_as: MCP report
    paths: [reports/report.html]
    reports:
      junit: reports/junit.xml
