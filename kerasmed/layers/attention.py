"""Softmax attention that never holds the whole matrix of scores."""

from typing import Any

import keras
from keras import KerasTensor, ops

MOST_SCORES = 2**21  # for one image at a time: 8 MB
MOST_CHUNKS = 16  # each is part of the graph, and hundreds take longer to trace than to run


def attend(query: KerasTensor, key: KerasTensor, value: KerasTensor) -> KerasTensor:
    """Plain attention on (batch, heads, positions, width), for a query that is already scaled."""
    scores = ops.matmul(query, ops.swapaxes(key, 2, 3))
    # A small image's bottleneck has one key, and Keras warns of a softmax over one value.
    shares = ops.softmax(scores) if key.shape[2] > 1 else 1 + 0 * scores
    return ops.matmul(shares, value)


def attend_in_chunks(
    query: KerasTensor,
    key: KerasTensor,
    value: KerasTensor,
    *,
    name: str,
    recompute: bool = False,
    most_scores: int = MOST_SCORES,
) -> KerasTensor:
    """The same as `attend`, a few queries at a time. With `recompute`, training does not keep the scores either."""
    _, heads, positions, _ = query.shape
    size = max(-(-positions // MOST_CHUNKS), most_scores // (heads * key.shape[2]))
    if size >= positions:
        return attend(query, key, value)
    chunks: list[KerasTensor] = []
    for start in range(0, positions, size):
        some = query[:, :, start : start + size]
        if chunks:  # makes each chunk wait for the last, or a machine with many cores would start them all
            some = some + 0 * chunks[-1][:, :, :1]
        if recompute:
            chunk = RecomputedAttention(name=f"{name}_chunk{len(chunks)}")
        else:  # a nested model frees its scores when it returns; the outer one keeps every tensor until the end
            inputs = [keras.Input(tensor.shape[1:], dtype=tensor.dtype) for tensor in (some, key, value)]
            chunk = keras.Model(inputs, attend(*inputs), name=f"{name}_chunk{len(chunks)}")
        chunks.append(chunk([some, key, value]))
    return ops.concatenate(chunks, axis=2)


@keras.saving.register_keras_serializable("kerasmed")
class RecomputedAttention(keras.Layer):
    """`attend` on a list of query, key and value, which keeps no scores for the gradient."""

    def call(self, tensors: list[Any]) -> Any:
        return ops.custom_gradient(_attend_and_forget)(*tensors)

    def compute_output_shape(self, shapes: list[tuple[int | None, ...]]) -> tuple[int | None, ...]:
        query, _, value = shapes
        return (*query[:3], value[3])


def _attend_and_forget(query: Any, key: Any, value: Any) -> Any:
    """`attend`, with the backward pass of FlashAttention (Dao et al. 2022), which makes the scores again."""
    output = attend(query, key, value)

    def gradient(*arguments: Any, upstream: Any = None) -> tuple[Any, Any, Any]:
        pull = arguments[0] if upstream is None else upstream
        # Tied to `pull`, or the graph's optimiser would keep the forward pass's scores in place of these.
        shares = ops.softmax(ops.matmul(query + ops.minimum(ops.abs(pull[..., :1]), 0), ops.swapaxes(key, 2, 3)))
        # Softmax's gradient takes each row's mean from it; one more column lets the product do that.
        centred = ops.concatenate([pull, -ops.sum(pull * output, axis=3, keepdims=True)], axis=3)
        scores = shares * ops.matmul(
            centred, ops.swapaxes(ops.concatenate([value, ops.ones_like(value[..., :1])], 3), 2, 3)
        )
        by_key, by_value = (ops.matmul(ops.swapaxes(a, 2, 3), b) for a, b in ((query, scores), (pull, shares)))
        return ops.matmul(scores, key), ops.swapaxes(by_key, 2, 3), ops.swapaxes(by_value, 2, 3)

    return output, gradient
