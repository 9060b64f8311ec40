"""Layers, and blocks that are functions over stock layers, on any of Keras's back ends."""

from kerasmed.layers import attention, pool_first  # noqa: F401 (saved models may hold their layers)
from kerasmed.layers.center_loss import CenterLoss
from kerasmed.layers.conv_attention import conv_attention
from kerasmed.layers.conv_block import conv_block
from kerasmed.layers.dilated_block import dilated_block
from kerasmed.layers.feature_wise_attention import feature_wise_attention
from kerasmed.layers.wide_focus import wide_focus

__all__ = ["CenterLoss", "conv_attention", "conv_block", "dilated_block", "feature_wise_attention", "wide_focus"]
