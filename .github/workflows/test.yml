name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      # As root on Debian, the script installs Slurm and Chromium itself.
      image: python:3.11-bookworm
      # scripts/slurm gives its daemons a name space of their own.
      options: --init --cap-add SYS_ADMIN
    env:
      # The runner has no GPU, and too little disk for torch's CUDA build.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/test
