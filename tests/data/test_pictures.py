import numpy as np
import pytest
from PIL import Image

from kerasmed.data.pictures import COLOUR, picture_shape, read_picture, read_picture_mask, write_picture_mask
from kerasmed.errors import InputError

DISC = np.hypot(*(np.indices((60, 80)) - 30)) < 20
WHITE = DISC.astype(np.uint8) * 255


def paletted(indices, palette):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(palette)
    return picture


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("grey.png", Image.fromarray(WHITE)),
        ("bits.png", Image.fromarray(DISC)),
        ("rgb.bmp", Image.fromarray(WHITE).convert("RGB")),
        ("wide.tif", Image.fromarray(WHITE.astype(np.uint16))),
        ("white-first.png", paletted(~DISC, [255, 255, 255, 0, 0, 0])),
        ("black-on-clear.png", Image.fromarray(np.dstack([0 * WHITE] * 3 + [WHITE]))),
        ("white-under-clear.png", Image.fromarray(np.dstack([0 * WHITE + 255] * 3 + [WHITE]))),
    ],
)
def test_a_black_and_white_mask_reads_the_same_however_it_is_saved(tmp_path, name, picture):
    picture.save(tmp_path / name)
    np.testing.assert_array_equal(read_picture_mask(tmp_path / name), WHITE)


def test_a_jpeg_mask_loses_its_ringing(tmp_path):
    Image.fromarray(WHITE).save(tmp_path / "mask.jpg", quality=80)
    np.testing.assert_array_equal(read_picture_mask(tmp_path / "mask.jpg"), WHITE)


def test_a_palette_of_colours_gives_its_indices(tmp_path):
    indices = DISC * (1 + (np.arange(80) > 30))
    paletted(indices, [0, 0, 0, 128, 0, 0, 0, 128, 0]).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_picture_mask(tmp_path / "mask.png"), indices)


@pytest.mark.parametrize("label", [1, 255, 1000, COLOUR + 0x0000FF, COLOUR + 0xFF8000])
def test_a_written_mask_reads_back(tmp_path, label):
    labels = np.where(DISC, label, 7 * (np.arange(80) > 70))
    write_picture_mask(tmp_path / "mask.png", labels)
    np.testing.assert_array_equal(read_picture_mask(tmp_path / "mask.png"), labels)


def test_a_photograph_is_refused_as_a_mask(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="not labels"):
        read_picture_mask(tmp_path / "a.png")


def test_grey_pictures_have_one_channel_and_keep_their_depth(tmp_path):
    Image.fromarray(WHITE).convert("RGB").save(tmp_path / "a.png")
    Image.fromarray(DISC.astype(np.uint16) * 40000).save(tmp_path / "b.png")
    assert read_picture(tmp_path / "a.png").shape == (60, 80, 1)
    assert read_picture(tmp_path / "b.png").max() == 40000


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_camera_held_on_its_side_gives_an_upright_picture(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(WHITE).save(tmp_path / name, exif=exif)
    assert picture_shape(tmp_path / name) == (80, 60)
    np.testing.assert_array_equal(read_picture(tmp_path / name)[..., 0] > 127, np.rot90(DISC, -1))


def test_damaged_and_many_paged_files_fail_by_name(tmp_path):
    (tmp_path / "a.png").write_bytes(b"no picture")
    Image.fromarray(WHITE).save(tmp_path / "b.tif", save_all=True, append_images=[Image.fromarray(WHITE)])
    with pytest.raises(InputError, match=r"a\.png: cannot be read"):
        read_picture(tmp_path / "a.png")
    with pytest.raises(InputError, match="several pages"):
        read_picture(tmp_path / "b.tif")
