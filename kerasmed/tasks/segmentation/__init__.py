"""Segmentation with the Fully Convolutional Transformer."""
