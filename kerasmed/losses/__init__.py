"""Losses for `compile`, on any of Keras's back ends."""

from kerasmed.losses.age_bin_loss import AgeBinLoss
from kerasmed.losses.center_loss import CenterLoss
from kerasmed.losses.dice_ce_loss import DiceCELoss

__all__ = ["AgeBinLoss", "CenterLoss", "DiceCELoss"]
