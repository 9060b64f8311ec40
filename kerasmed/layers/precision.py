"""Where mixed precision must give way to float32, since TensorFlow's CPU kernels for volumes fail in it."""

from collections.abc import Sequence

import keras


def pooling_dtype(dtype: str | None = None) -> str:
    """`dtype`, or the global policy's, unless that is float16: there is no kernel to pool a volume in it."""
    dtype = dtype or keras.config.dtype_policy().compute_dtype
    return "float32" if dtype == "float16" else dtype


def convolution_dtype(shape: Sequence[int | None], size: int) -> str | None:
    """Float32 for a volume hardly larger than the kernel, whose gradient oneDNN gets wrong in bfloat16."""
    is_small = any(side and side < 2 * size for side in shape[1:-1])
    return "float32" if is_small and size > 1 else None
