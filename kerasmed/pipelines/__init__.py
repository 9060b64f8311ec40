"""Mix-up and augmentation for tf.data."""
