"""The loss lives in `kerasmed.losses`. This path to it is public too."""

from kerasmed.losses.dice_ce_loss import DiceCELoss

__all__ = ["DiceCELoss"]
