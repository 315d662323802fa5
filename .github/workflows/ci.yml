# One job for each step of .ci/run, which holds all the logic.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.step }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        step: [lint, clippy, doc, models, test, facade, package, targets]
    steps:
      - uses: actions/checkout@v4
        with:
          # The step `package` installs from a clone of this checkout, which must not be shallow.
          fetch-depth: 0
      - if: matrix.step == 'lint' || matrix.step == 'targets'
        uses: mamba-org/setup-micromamba@v2
      - run: .ci/run ${{ matrix.step }}

  torch-models:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run torch-models
