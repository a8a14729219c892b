name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", target: test }
          - { python: "3.12", target: test }
          - { python: "3.12", target: check-install }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # check-install clones the checkout
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/install-chromium
        if: matrix.target == 'test'
      - run: make ${{ matrix.target }}
