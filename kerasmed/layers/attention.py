"""Softmax attention that never holds the whole matrix of scores."""

import keras
from keras import KerasTensor, ops

MOST_SCORES = 2**21  # for one image at a time: 8 MB
MOST_CHUNKS = 16  # each is part of the graph, and hundreds take longer to trace than to run


def attend(query: KerasTensor, key: KerasTensor, value: KerasTensor) -> KerasTensor:
    """Plain attention on (batch, heads, positions, width), for a query that is already scaled."""
    return ops.matmul(ops.softmax(ops.matmul(query, ops.swapaxes(key, 2, 3))), value)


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
        if recompute:  # not `RematScope`, which fails in a graph once the model is called with `training`
            shape = (*some.shape[1:3], value.shape[3])
            chunk = keras.layers.Lambda(lambda tensors: keras.remat(attend)(*tensors), shape)
        else:  # a nested model frees its scores when it returns; the outer one keeps every tensor until the end
            inputs = [keras.Input(tensor.shape[1:], dtype=tensor.dtype) for tensor in (some, key, value)]
            chunk = keras.Model(inputs, attend(*inputs), name=f"{name}_chunk{len(chunks)}")
        chunks.append(chunk([some, key, value]))
    return ops.concatenate(chunks, axis=2)
