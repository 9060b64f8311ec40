"""Coarse noise: patches that are brighter or darker than they should be, for a network to learn to see past."""

from collections.abc import Sequence

import tensorflow as tf


def blotches(like: tf.Tensor, cells: Sequence[float], seed: tf.Tensor) -> tf.Tensor:
    """For each image, zeros with smooth patches of about unit height. Each has its own mix of `cells` (pixels)."""
    count, (rows, columns, channels) = tf.shape(like)[0], like.shape[1:]
    mix_seed, edge_seed, height_seed, *seeds = tf.unstack(tf.random.split(seed, 3 + len(cells)))

    def field(cell: float, depth: int, seed: tf.Tensor) -> tf.Tensor:
        knots = tf.random.stateless_normal((count, 2 + int(rows / cell), 2 + int(columns / cell), depth), seed)
        return tf.image.resize(knots, (rows, columns))

    mix = tf.math.l2_normalize(tf.exp(tf.random.stateless_normal((len(cells), count, 1, 1, 1), mix_seed)), axis=0)
    terrain = sum(mix[index] * field(cell, 1, seeds[index]) for index, cell in enumerate(cells))
    shore, steepness = tf.unstack(tf.random.stateless_uniform((2, count, 1, 1, 1), edge_seed), 2)
    patches = tf.clip_by_value((terrain - 0.3 - shore) * (2 + 10 * steepness), 0, 1)
    return patches * 1.5 * field(2 * max(cells), channels, height_seed)
