"""Losses that only training needs, and blocks made of stock Keras layers."""
