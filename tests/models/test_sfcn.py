import keras
import numpy as np
import pytest
import tensorflow as tf

from kerasmed.errors import InputError
from kerasmed.host import precision
from kerasmed.models.resnet3d import build_resnet3d
from kerasmed.models.sfcn import build_sfcn, get_weights, set_weights
from kerasmed.models.sfcn_checkpoint import read_checkpoint

VOLUMES = np.random.default_rng(0).random((2, 33, 38, 32, 1), np.float32)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def reference(torch, tmp_path_factory):
    """A checkpoint as DataParallel saves it, and that network's log-probabilities."""
    network = pytest.importorskip("benchmarks.torch_sfcn").random_sfcn().eval()
    path = tmp_path_factory.mktemp("checkpoint") / "run.p"
    torch.save({f"module.{key}": values for key, values in network.state_dict().items()}, path)
    return path, network(torch.from_numpy(VOLUMES).permute(0, 4, 1, 2, 3)).detach().numpy()


@pytest.mark.parametrize("form", ["published", "reordered"])
def test_the_papers_network_has_its_number_of_parameters(form):
    model = build_sfcn((160, 192, 160, 1), bins=40, form=form)
    assert sum(np.prod(each.shape) for each in model.trainable_weights) == 2_952_936


@pytest.mark.parametrize("form", ["published", "reordered", "pooled"])
def test_every_form_agrees_with_pytorch(reference, form):
    path, expected = reference
    model = build_sfcn(VOLUMES.shape[1:], bins=40, form=form)
    set_weights(model, read_checkpoint(path))
    set_weights(model, get_weights(model))
    assert expected.std() > 0.1
    np.testing.assert_allclose(keras.ops.log_softmax(model(VOLUMES)), expected, atol=1e-4)


def test_the_reordered_form_trains_as_the_published_one():
    rng, found = np.random.default_rng(0), []
    for form in ("published", "reordered"):
        model = build_sfcn(VOLUMES.shape[1:], bins=3, widths=(4, 6, 5), dropout=0, form=form)
        if not found:
            weights = [rng.uniform(0.1 if "variance" in w.name else -1, 1, w.shape) for w in model.weights]
        set_weights(model, weights)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(model(VOLUMES, training=True)))
        slopes = tape.gradient(loss, model.trainable_weights, unconnected_gradients="zero")
        found.append([loss, *slopes, *get_weights(model)])
    for published, reordered in zip(*found, strict=True):
        np.testing.assert_allclose(reordered, published, rtol=2e-3, atol=2e-3)


def test_a_checkpoint_with_more_than_tensors_or_of_another_network_is_refused(torch, tmp_path):
    for content, message in ((torch.nn.Linear(1, 1), "only a network's tensors"), ({"a": torch.ones(1)}, "it lacks")):
        torch.save(content, tmp_path / "run.p")
        with pytest.raises(InputError, match=message):
            read_checkpoint(tmp_path / "run.p")


@pytest.mark.parametrize(("depth", "millions"), [(18, 33.2), (50, 46.2)])
def test_the_resnets_have_their_usual_sizes(depth, millions):
    model = build_resnet3d((160, 192, 160, 1), bins=40, depth=depth)
    assert sum(np.prod(each.shape) for each in model.trainable_weights) / 1e6 == pytest.approx(millions, abs=0.05)


def test_a_convolution_on_a_tiny_volume_is_never_in_bfloat16():
    with precision("mixed_bfloat16"):
        model = build_sfcn((16, 16, 16, 1), bins=2, widths=(2, 2, 2, 2, 2))
    found = [model.get_layer(f"stage{stage}_conv").compute_dtype for stage in (1, 2, 3, 4)]
    assert found == ["bfloat16", "bfloat16", "float32", "float32"]
