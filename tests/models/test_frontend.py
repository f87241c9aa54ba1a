import pytest
import torch

from asrkit.models.frontend import ConvFrontend, convolve_as_product


@pytest.mark.parametrize("subsampling", [1, 3, 4])
@pytest.mark.parametrize("frames", [1, 11, 12, 157])
def test_a_batch_gives_each_utterances_own_outputs_and_gradients(subsampling, frames):
    torch.manual_seed(frames)
    frontend = ConvFrontend(23, 6, subsampling, 5, 1)
    features = torch.randn(3, sum(frontend.context) + frames, 23)
    together = frontend(features, "cpu")
    apart = torch.cat([frontend.eval()(row[None], "reference") for row in features], 1)
    assert together.shape == (-(-frames // subsampling), 3, 6)
    torch.testing.assert_close(together, apart)
    d_y = torch.randn_like(apart)
    gradients = [torch.autograd.grad(y, list(frontend.parameters()), d_y) for y in (together, apart)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("subsampling", "bins"), [(1, 40), (3, 80), (4, 23)])
def test_the_product_that_a_gpu_takes_is_the_first_convolution(subsampling, bins):
    conv, features = ConvFrontend(bins, 8, subsampling, 4, 0).first, torch.randn(2, 31, bins)
    torch.testing.assert_close(convolve_as_product(conv, features), conv(features[:, None]))
