name: Release

on:
  push: { tags: ["v*"] }

permissions:
  contents: read

jobs:
  archive:
    # The archive needs the C library of the system that builds it, or a newer one. So these are the oldest runners.
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Install the system's packages
        run: sudo apt-get update && sudo apt-get install -y libclang-dev libcurl4-openssl-dev libssl-dev zlib1g-dev
      - uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask dist
      - name: Check that the archive is of this version, and runs
        run: |
          tar -xzf target/dist/flow-"${GITHUB_REF_NAME#v}"-*.tar.gz -C "$RUNNER_TEMP"
          env -i "$RUNNER_TEMP"/flow-*/bin/flow --version
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/flow-*.tar.gz*

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { merge-multiple: true }
      - name: Make a draft of the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." flow-*
