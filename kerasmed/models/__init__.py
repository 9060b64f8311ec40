"""Builders of functional models, one file a network, on any of Keras's back ends. Classifiers give logits."""

from kerasmed.models.fct import Design as FctDesign
from kerasmed.models.fct import build_fct
from kerasmed.models.pretrained import pretrained
from kerasmed.models.resnet3d import build_resnet3d
from kerasmed.models.sfcn import build_sfcn
from kerasmed.models.tdcn import build_tdcn
from kerasmed.models.translator import Design as TranslatorDesign
from kerasmed.models.translator import build_discriminator, build_generator
from kerasmed.models.unet import build_unet

__all__ = [
    "FctDesign",
    "TranslatorDesign",
    "build_discriminator",
    "build_fct",
    "build_generator",
    "build_resnet3d",
    "build_sfcn",
    "build_tdcn",
    "build_unet",
    "pretrained",
]
