name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run

  tf-serving:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        tensor-content: ["false", "true"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make .venv/installed-dev
      - name: Build the images
        run: |
          docker build -t tfrl-server .
          docker build -t tfrl-client --target client .
      - name: Start TF-Serving
        run: |
          cp -r models "$RUNNER_TEMP/models"
          docker run --detach --init --name server -p 127.0.0.1:8500:8500 \
            -v "$RUNNER_TEMP/models:/models:ro" tfrl-server \
            --enable_serialization_as_tensor_content=${{ matrix.tensor-content }}
      - name: Run the conformance tests against it
        env:
          TFRL_CONFORMANCE_SERVER: 127.0.0.1:8500
          TFRL_CONFORMANCE_MODELS: ${{ runner.temp }}/models
        run: .venv/bin/python -m pytest tests/serving/test_conformance.py
      - name: Play from the client image
        run: docker run --network host tfrl-client play --episodes 1
      - if: always()
        run: docker logs server
