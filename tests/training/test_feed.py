import numpy as np

from kerasmed.training.feed import dataset_of


def test_passes_that_overlap_or_are_abandoned_leave_each_other_alone():
    def start(number):
        return ({"values": np.full((size, 2), number)} for size in (3, 1))

    dataset = dataset_of(start, like=next(start(0)))
    iterators = [iter(dataset) for _ in range(3)]
    assert [next(each)["values"].numpy().tolist() for each in iterators] == [[[number] * 2] * 3 for number in range(3)]
    assert [batch["values"].numpy().tolist() for batch in iterators[1]] == [[[1, 1]]]
    assert dataset.element_spec["values"].shape.as_list() == [None, 2]
