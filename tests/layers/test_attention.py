import keras
import numpy as np
import pytest
import tensorflow as tf

from kerasmed.layers.attention import attend_in_chunks

SHAPES = [(2, 50, 4), (2, 12, 4), (2, 12, 4)]


def chunked(recompute=False):
    inputs = [keras.Input(shape) for shape in SHAPES]
    return keras.Model(inputs, attend_in_chunks(*inputs, name="a", recompute=recompute, most_scores=2 * 12 * 16))


def keras_attention(tensors):
    swapped = (keras.ops.swapaxes(tensor, 1, 2) for tensor in tensors)
    return keras.ops.swapaxes(keras.ops.dot_product_attention(*swapped, scale=1.0), 1, 2)


@pytest.mark.parametrize("recompute", [False, True])
def test_chunks_equal_plain_attention_in_outputs_and_gradients(recompute):
    rng = np.random.default_rng(0)
    tensors = [tf.constant(rng.normal(size=(3, *shape)), tf.float32) for shape in SHAPES]

    def outputs_and_gradients(attention):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            output = attention(tensors)
            loss = tf.reduce_sum(tf.sin(output))
        return output, *tape.gradient(loss, tensors)

    model = chunked(recompute)
    ours = tf.function(outputs_and_gradients, autograph=False)(lambda inputs: model(inputs, training=True))
    for found, expected in zip(ours, outputs_and_gradients(keras_attention), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_saved_model_never_holds_the_whole_score_matrix(tmp_path):
    chunked().save(tmp_path / "model.keras")
    loaded = tf.function(keras.models.load_model(tmp_path / "model.keras").call, autograph=False)
    graph = loaded.get_concrete_function([tf.TensorSpec((1, *shape)) for shape in SHAPES]).graph
    assert [op.outputs[0].shape[2] for op in graph.get_operations() if op.type == "Softmax"] == [16, 16, 16, 2]
