name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"  # a framework's release can break an adapter while nothing here changes
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # .ci/run installs Debian's packages
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v2  # for the other Pythons, Go, Node and Helm
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/loopwatch
          key: stack-${{ hashFiles('tests/stack/build.py', 'deploy/collector/manifest.yaml') }}
      - run: .ci/run

  newest-frameworks:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make test-frameworks-newest
