"""Export, local prediction and the TF Serving client."""
