name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  hosted:
    name: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - name: Test
        # macOS starts a shell with a limit of 256 descriptors.
        run: ulimit -n 10240 && cargo test --all-features --locked --no-fail-fast

  freebsd:
    name: FreeBSD
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Test in a virtual machine
        uses: vmactions/freebsd-vm@v1
        with:
          usesh: true
          copyback: false
          prepare: |
            pkg install -y rustup-init
            rustup-init -y --profile minimal --default-toolchain 1.95.0
          run: |
            . "$HOME/.cargo/env"
            cargo test --all-features --locked --no-fail-fast
