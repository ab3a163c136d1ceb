import os

import pytest


@pytest.fixture
def vllm_python():
    if not (python := os.environ.get("RECBENCH_TEST_VLLM")):
        pytest.skip("set RECBENCH_TEST_VLLM to an interpreter that has vLLM and recbench's dependencies")
    return python
