import numpy as np
import pytest

from kerasmed import models


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.build_fct((32, 32, 1), classes=2, preset="tiny"), "one of 'compact', 'small', 'large'"),
        (lambda: models.build_unet((32, 32, 1), classes=2, preset="paper", widths=(4, 8)), "not both"),
        (lambda: models.build_unet((32, 32), classes=2), r"must be \(rows, columns, channels\)"),
        (lambda: models.build_fct((None, None, 1), classes=2), "known size"),
        (lambda: models.FctDesign((4, 8), (1,)), "heads for each"),
        (lambda: models.build_sfcn((20, 24, 20, 1), bins=4), "at least 32 voxels"),
        (lambda: models.build_resnet3d((8, 8, 8, 1), bins=2, depth=34), "one of 18, 50"),
        (lambda: models.build_tdcn((16, 3), classes=2), "name each cue"),
        (lambda: models.build_tdcn({"a": (8, 1), "b": (8, 1)}, classes=2, widths={"a": (4,)}), "as many blocks"),
        (lambda: models.pretrained("resnet18", (32, 32)), "one of 'resnet50'"),
        (lambda: models.pretrained("resnet50", (32, 32, 2)), "1 or 3 channels"),
    ],
)
def test_an_error_gives_the_rule_and_the_value(build, message):
    with pytest.raises(ValueError, match=f"{message}.*Received"):
        build()


def test_an_image_of_any_size_gives_what_it_would_with_a_blank_margin():
    odd, even = (models.build_unet(shape, classes=2, widths=(4, 4, 4)) for shape in ((13, 10, 1), (None, None, 1)))
    even.set_weights(odd.get_weights())
    images = np.random.default_rng(0).random((1, 13, 10, 1))
    expected = even(np.pad(images, [(0, 0), (0, 3), (0, 2), (0, 0)]))[:, :13, :10]
    np.testing.assert_allclose(odd(images), expected, atol=1e-6)
