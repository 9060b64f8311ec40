"""FCT's convolutional attention."""

from collections.abc import Callable

from keras import KerasTensor, Layer, layers, ops

from kerasmed.layers.attention import attend_in_chunks


def conv_attention(
    x: KerasTensor,
    *,
    heads: int,
    head_width: int,
    name: str,
    norm: Callable[..., Layer] = layers.LayerNormalization,
    most_keys: int | None = None,
    recompute: bool = False,
) -> KerasTensor:
    """Every position attends to the whole map, through depthwise projections and with no positional encoding.

    Keys and values have stride 2. Where that would leave more than `most_keys`, the map is averaged down first.
    """

    def project(x: KerasTensor, stride: int, part: str) -> KerasTensor:
        # In float32 always: TensorFlow's depthwise kernels only emulate bfloat16, and are far slower in it.
        x = layers.DepthwiseConv2D(3, stride, "same", use_bias=False, dtype="float32", name=f"{name}_{part}_depthwise")(
            x
        )
        x = norm(name=f"{name}_{part}_norm")(x)
        x = layers.Dense(heads * head_width, name=f"{name}_{part}_heads")(x)
        return ops.swapaxes(ops.reshape(x, (-1, x.shape[1] * x.shape[2], heads, head_width)), 1, 2)

    _, height, width, channels = x.shape
    pool = 1
    while most_keys and height * width > most_keys * (2 * pool) ** 2:
        pool *= 2
    context = layers.AveragePooling2D(pool, padding="same", name=f"{name}_pool")(x) if pool > 1 else x
    query, key, value = project(x, 1, "query"), project(context, 2, "key"), project(context, 2, "value")
    attended = attend_in_chunks(query, key * head_width**-0.5, value, name=name, recompute=recompute)
    merged = ops.reshape(ops.swapaxes(attended, 1, 2), (-1, height, width, heads * head_width))
    return layers.Dense(channels, name=f"{name}_merge")(merged)
