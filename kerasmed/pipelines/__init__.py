"""From a cohort's files to `tf.data.Dataset`s for `fit`, split by patient. They are the trainers' own batches."""

from kerasmed.pipelines.anomaly import load_anomaly
from kerasmed.pipelines.brain_age import load_brain_age
from kerasmed.pipelines.datasets import Datasets
from kerasmed.pipelines.depression import load_depression
from kerasmed.pipelines.pet_slices import load_pet_slices
from kerasmed.pipelines.segmentation import load_segmentation

__all__ = ["Datasets", "load_anomaly", "load_brain_age", "load_depression", "load_pet_slices", "load_segmentation"]
