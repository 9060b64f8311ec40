"""Random rotation, shear, zoom, shift and flips of 2D images together with their masks."""

import math
from dataclasses import dataclass

import tensorflow as tf


@dataclass(frozen=True)
class Warp:
    """The greatest change of each kind, in either direction."""

    degrees: float = 0.0
    shear: float = 0.0
    zoom: float = 0.0
    shift: float = 0.0  # as a share of the side
    flips: bool = False
    share: float = 1.0  # of images to warp; the others are only flipped, and so stay as sharp as at prediction

    def __call__(self, images: tf.Tensor, size: tuple[int, int], seed: tf.Tensor) -> tf.Tensor:
        """Warp each image about its centre, all channels alike, and cut out the middle. Edges are repeated."""
        draws = tf.unstack(tf.random.stateless_uniform((8, tf.shape(images)[0]), seed, -1, 1), 8)
        chosen = tf.cast(draws[0] < 2 * self.share - 1, tf.float32)
        limits = (math.radians(self.degrees), self.shear, self.zoom, self.shift * size[1], self.shift * size[0])
        angle, shear, zoom, right, down = (chosen * d * limit for d, limit in zip(draws[1:6], limits, strict=True))
        across, along = ((1 + zoom) * (tf.where(draw < 0, -1.0, 1.0) if self.flips else 1.0) for draw in draws[6:])
        cos, sin = tf.cos(angle), tf.sin(angle)
        # Each row takes an output pixel's (x, y) to the input's x or y.
        rows = [(across * cos, along * (shear * cos - sin)), (across * sin, along * (shear * sin + cos))]
        centres = [(images.shape[2] - 1) / 2 + right, (images.shape[1] - 1) / 2 + down]
        terms = []
        for (of_x, of_y), centre in zip(rows, centres, strict=True):
            terms += [of_x, of_y, centre - of_x * (size[1] - 1) / 2 - of_y * (size[0] - 1) / 2]
        warped = tf.raw_ops.ImageProjectiveTransformV3(
            images=images,
            transforms=tf.stack([*terms, 0 * angle, 0 * angle], axis=1),
            output_shape=size,
            fill_value=0.0,
            interpolation="BILINEAR",
            fill_mode="NEAREST",
        )
        return tf.ensure_shape(warped, (None, *size, images.shape[3]))
