import pytest
import torch
from sklearn.svm import SVC

import ctx_ops

SAMPLE = 32  # scikit-learn is timed on this many episodes, and its time scaled to the batch


def race(compare, x, labels):
    sample = list(zip(x[:SAMPLE].cpu().double().numpy(), labels[:SAMPLE].cpu().numpy(), strict=True))
    loop = compare.time(lambda: [SVC(kernel="linear").fit(*episode).coef_ for episode in sample], slow=x.shape[1] > 500)
    peers = {"scikit-learn loop on the CPU": loop * len(x) / len(sample)}
    peers["batched torch"] = compare.time(lambda: ctx_ops.reference.svm_fit(x, labels), slow=x.shape[1] > 500)
    compare(lambda: ctx_ops.svm_fit(x, labels), peers, items=len(x), n_bytes=x.nbytes)


def standardized(support, labels, query):
    return ctx_ops.standardize(support, query)[0], labels


@pytest.mark.parametrize(("batch", "width"), [(1, 1024), (64, 128), (64, 512), (64, 1024), (8192, 1024)])
def test_svm_fit(compare, episodes, batch, width):
    race(compare, *standardized(*episodes(batch, width)))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_svm_fit_2000_points(compare, device):
    torch.manual_seed(0)
    labels = torch.arange(2000, device=device)[None] % 2
    race(compare, torch.randn(1, 2000, 768, device=device) + 0.1 * labels[..., None], labels)


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [16, 32768])
def test_svm_fit_gpu(compare, episodes, batch):
    race(compare, *standardized(*episodes(batch, 1024, "cuda")))
