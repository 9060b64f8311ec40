"""Medical imaging methods on Keras, from raw scans to a served model."""
