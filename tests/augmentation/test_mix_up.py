import numpy as np
from scipy import stats

from kerasmed.augmentation.mix_up import mix_up


def test_images_and_labels_are_mixed_in_one_beta_distributed_share():
    images = np.random.default_rng(0).normal(size=(2000, 3, 2)).astype(np.float32)
    labels = np.eye(2, dtype=np.float32)[np.arange(2000) % 2]
    mixed = mix_up({"images": images, "labels": labels}, [1, 2], beta=0.4)
    share = (mixed["labels"].numpy() * labels).sum(axis=1)[:, None, None]
    np.testing.assert_allclose(mixed["images"], share * images + (1 - share) * np.roll(images, -1, 0), atol=1e-5)
    np.testing.assert_allclose(mixed["labels"].numpy().sum(axis=1), 1, atol=1e-6)
    assert stats.kstest(share.ravel(), stats.beta(0.4, 0.4).cdf).pvalue > 0.01
