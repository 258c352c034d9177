name: CI

on:
  push: { branches: [main] }
  pull_request:

permissions:
  contents: read

jobs:
  xtask:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        task: [ci, packaging]
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      # xtask installs the system's packages only as root.
      - name: Install the system's packages
        run: sudo apt-get update && sudo apt-get install -y libclang-dev libcurl4-openssl-dev libssl-dev zlib1g-dev maven
      # Through this, xtask gets RocksDB, the tests' servers and its tools.
      - uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask ${{ matrix.task }}
