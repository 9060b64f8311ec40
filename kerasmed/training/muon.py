"""Muon (Jordan et al. 2024): momentum, with each kernel's update made orthogonal.

A kernel's gradient is ruled by a few directions, and Adam's steps are too. Muon moves as far along all of them, so
a small convolutional network needs a fraction of the steps.
"""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

MOMENTUM = 0.9
DECAY = 0.05
SIZE = 0.2  # of an update's entries, over the learning rate. Adam's are about as large, so the two share a rate
NARROWEST = 8  # a matrix with fewer rows or columns has too few directions to gain
_QUINTIC = (3.4445, -4.775, 2.0315)  # Jordan's, which takes every singular value to near 1 in five rounds
_ROUNDS = 5


class Muon(keras.optimizers.Adam):
    """Biases, norms, narrow kernels and the layers named for their "logits" are left to Adam.

    Keras's own Muon leaves every convolution to Adam too.
    """

    def build(self, variables: Sequence[keras.Variable]) -> None:
        kernels = list(filter(_is_hidden_kernel, variables))
        # Every replica computes the same momentum, from the summed gradient.
        self._kernel_momenta = [self.add_variable(each.shape, aggregation="only_first_replica") for each in kernels]
        self._descent = keras.optimizers.SGD(1.0)
        self._descent.build(kernels)
        super().build([each for each in variables if not _is_hidden_kernel(each)])

    def apply(self, gradients: Sequence[tf.Tensor | None], variables: Sequence[keras.Variable]) -> None:
        """`variables` are those that it was built with."""
        replica = tf.distribute.get_replica_context()
        momenta = iter(self._kernel_momenta)
        steps, others = [], []
        for gradient, variable in zip(gradients, variables, strict=True):
            if not _is_hidden_kernel(variable):
                others.append((gradient, variable))
                continue
            momentum = next(momenta)
            if gradient is not None:
                update = _update(replica.all_reduce("SUM", tf.convert_to_tensor(gradient)), momentum)
                step = self.learning_rate * (update + DECAY * variable)
                steps.append((step / replica.num_replicas_in_sync, variable))  # the descent sums them again
        if steps:
            self._descent.apply_gradients(steps)
        if others:
            super().apply(*map(list, zip(*others, strict=True)))


def _update(gradient: tf.Tensor, momentum: keras.Variable) -> tf.Tensor:
    running = MOMENTUM * momentum + gradient
    momentum.assign(running)
    ahead = tf.reshape(gradient + MOMENTUM * running, (-1, momentum.shape[-1]))  # as Nesterov has it
    return SIZE * math.sqrt(max(ahead.shape)) * tf.reshape(orthogonalised(ahead), momentum.shape)


def orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """The same singular vectors, with singular values near 1, by Newton-Schulz iteration."""
    rows, columns = matrix.shape
    if rows < columns:
        return tf.transpose(orthogonalised(tf.transpose(matrix)))
    first, third, fifth = _QUINTIC
    matrix = tf.math.l2_normalize(matrix, epsilon=1e-20)
    for _ in range(_ROUNDS):
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        matrix @= first * tf.eye(columns) + third * gram + fifth * gram @ gram
    return matrix


def _is_hidden_kernel(variable: keras.Variable) -> bool:
    *inputs, outputs = variable.shape or (1,)
    return min(math.prod(inputs), outputs) >= NARROWEST and "logits" not in variable.path
