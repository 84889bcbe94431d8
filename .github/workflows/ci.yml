name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install servers, then make lint and make test
        run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Start the Compose stack and wait for a first top key
        run: |
          docker compose -f deploy/compose/compose.yaml up --build --detach
          timeout 180 bash -c \
            'until curl -s localhost:9797/metrics | grep "^sketchwatch_frequency{"; do sleep 5; done'
      - if: failure()
        run: docker compose -f deploy/compose/compose.yaml logs
