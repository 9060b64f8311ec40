"""SFCN's augmentation of volumes."""

import tensorflow as tf


def shift_and_mirror(volumes: tf.Tensor, seed: tf.Tensor, shift: int, *, mirror: bool = True) -> tf.Tensor:
    """Move each of (batch, x, y, z, channels) by up to `shift` voxels an axis, and swap left and right in half."""
    draws = tf.random.stateless_uniform((tf.shape(volumes)[0], 4), seed)
    starts = tf.cast(draws[:, :3] * (2 * shift + 1), tf.int32)

    def move(case: tuple[tf.Tensor, tf.Tensor, tf.Tensor]) -> tf.Tensor:
        volume, start, flip = case
        moved = tf.slice(tf.pad(volume, [[shift, shift]] * 3 + [[0, 0]]), tf.pad(start, [[0, 1]]), volume.shape)
        return tf.ensure_shape(tf.reverse(moved, tf.zeros([flip], tf.int32)), volume.shape)

    flips = tf.cast(draws[:, 3] < 0.5 * mirror, tf.int32)
    return tf.map_fn(move, (volumes, starts, flips), fn_output_signature=volumes.dtype)
