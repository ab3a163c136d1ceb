import random

import pytest


@pytest.mark.parametrize(("inputs", "outputs"), [(16, 7), (576, 960), (1024, 1536), (2048, 1024)])
def test_a_convolution_is_the_product_and_never_repacks_its_weight(inputs, outputs, capfd):
    import torch

    from recbench.models.local.products import Convolution

    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("only an x86 CPU takes this path")
    torch.manual_seed(0)
    weight, bias = torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs)
    convolve = Convolution(weight, bias)
    for count in (1, 2, 9, 24, 25, 95, 360, *random.Random(0).sample(range(96, 1200), 3)):
        rows = torch.randn(count, inputs)
        torch.testing.assert_close(convolve(rows), rows @ weight.T + bias, atol=1e-4, rtol=0)
        with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
            convolve(rows)
        executed = capfd.readouterr().out
        assert "exec,cpu,convolution" in executed
        assert "exec,cpu,reorder" not in executed
