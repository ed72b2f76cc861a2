name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  unit:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
      - uses: mamba-org/setup-micromamba@v2
      - run: make lint
      - run: make unit TESTFLAGS=-race

  integration:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade suite builds the previous release.
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache-dependency-path: |
            go.sum
            tools/go.sum
      # The runner's own mysqld is confined to its system data directory.
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: mysql
          create-args: --channel conda-forge mysql-server=8.0.33
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends percona-toolkit liburing2 libpmem1
      - run: MYSQLD="$MAMBA_ROOT_PREFIX/envs/mysql/bin/mysqld" make integration upstreams
        env:
          DM_TEST_LOGS: ${{ runner.temp }}/logs
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: ${{ runner.temp }}/logs
