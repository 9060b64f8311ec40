"""How long each task's default training step waits for its input."""

import sys
import tempfile
import time
from contextlib import suppress

import kerasmed
from kerasmed.startup import start_tensorflow
from tests.conftest import TINY

WARM_UP, STEPS = 3, 17


class Measured(Exception):
    pass


def main() -> None:
    start_tensorflow()
    import tensorflow as tf

    from kerasmed.training import fold

    def timed_epoch(learner, feed, rates) -> None:
        step, waits, works = tf.function(learner._step.run, autograph=False), [], []
        for _ in rates[: WARM_UP + STEPS]:
            start = time.perf_counter()
            batch = next(feed)
            waits.append(time.perf_counter() - start)
            float(step(batch)["loss"])
            works.append(time.perf_counter() - start)
        waited, total = sum(waits[WARM_UP:]), sum(works[WARM_UP:])
        print(
            f"  {task:<14} {1000 * total / len(works[WARM_UP:]):.1f} ms a step, of which {waited / total:.1%} waiting"
        )
        raise Measured

    fold._train_epoch = timed_epoch
    for task in sys.argv[1:] or TINY:
        with tempfile.TemporaryDirectory() as folder, suppress(Measured):
            cohort = {name: value for name, value in TINY[task].items() if name in ("patients", "folds")}
            kerasmed.train(task, out=folder, **cohort)


if __name__ == "__main__":
    main()
