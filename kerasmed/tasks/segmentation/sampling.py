"""Drawing training windows from the cases on disk."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from kerasmed.tasks.segmentation.classes import Classes
from kerasmed.tasks.segmentation.plan import Plan, slicing_order
from kerasmed.tasks.segmentation.slices import Slices, cut
from kerasmed.training.cache import Prepared
from kerasmed.training.feed import shuffled_rows


class Sampler:
    """Windows on a structure, with every class as likely, or anywhere, with every slice in turn."""

    def __init__(self, cases: Sequence[Prepared], plan: Plan, classes: Classes) -> None:
        self.cases, self.plan, self.classes = cases, plan, classes
        self._spacings = [np.array(case["spacing"]) for case in cases]
        self._points = {number: np.array(case["points"]) for number, case in enumerate(cases) if len(case["points"])}
        self._labelled = list(self._points)
        self.slices = [
            (number, index)
            for number, (case, spacing) in enumerate(zip(cases, self._spacings, strict=True))
            for index in range(case["mask"].shape[slicing_order(spacing, plan.axis)[0]])
        ]

    def batches(
        self, size: int, rng: np.random.Generator, margin: Sequence[int] = (0, 0)
    ) -> Iterator[dict[str, np.ndarray]]:
        """Endless batches. `margin` is added on every side, so that a window can be turned without losing corners."""
        turns = chain.from_iterable(shuffled_rows(len(self.slices), 1, rng))
        while True:
            images, masks = zip(*(self._draw(turns, rng, np.array(margin)) for _ in range(size)), strict=True)
            yield {"image": np.stack(images), "mask": self.classes.indices(np.stack(masks))}

    def _draw(
        self, turns: Iterator[int], rng: np.random.Generator, margin: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        on_structure = self._labelled and rng.random() < self.plan.foreground
        number, index = (
            (self._labelled[rng.integers(len(self._labelled))], 0) if on_structure else self.slices[next(turns)]
        )
        slices, window = (
            Slices(self.cases[number]["image"], self._spacings[number], self.plan),
            np.array(self.plan.window),
        )
        room = slices.shape - window
        if on_structure:
            index, place = slices.locate(rng.choice(rng.choice(self._points[number])))
            corner = place - (window * rng.uniform(0.25, 0.75, 2)).astype(int)
        else:
            corner = rng.integers(-window // 4, room.clip(0) + window // 4)
        corner = np.where(room > 0, corner.clip(0, room.clip(0)), room // 2) - margin
        image, mask = slices.image(index), slices.mask(self.cases[number]["mask"], index)
        return cut(image, corner, window + 2 * margin), cut(mask, corner, window + 2 * margin)
