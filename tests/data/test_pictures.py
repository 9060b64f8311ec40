import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter, ImageOps

from kerasmed.data.picture_masks import COLOUR, read_picture_mask, write_picture_mask
from kerasmed.data.pictures import picture_shape, read_picture, upright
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


def once_jpeg(pixels, quality=90):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(stream)


def enlarged(pixels, factor, how):
    return Image.fromarray(pixels).resize((int(80 * factor), int(60 * factor)), how)


SOFTENINGS = {
    "jpeg": once_jpeg,
    "coarse jpeg": lambda pixels: once_jpeg(pixels, 50),
    "enlarged jpeg": lambda pixels: enlarged(np.asarray(once_jpeg(pixels)), 2, Image.NEAREST),
    "bilinear": lambda pixels: enlarged(pixels, 2, Image.BILINEAR),
    "much larger": lambda pixels: enlarged(pixels, 8, Image.BILINEAR),
    "bicubic": lambda pixels: enlarged(pixels, 1.5, Image.BICUBIC),
    "halved": lambda pixels: enlarged(pixels, 0.5, Image.BOX),
    "blurred": lambda pixels: Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(1)),
}


@pytest.mark.parametrize("soften", SOFTENINGS)
@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_soft_edges_make_no_classes(tmp_path, soften, mode):
    soft = SOFTENINGS[soften](WHITE)
    soft.convert(mode).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_picture_mask(tmp_path / "a.png"), (np.asarray(soft) > 127) * 255)


@pytest.mark.parametrize("soften", ["jpeg", "bilinear", "bicubic", "blurred"])
@pytest.mark.parametrize("second", [40, 128, 200, (255, 0, 0)])
def test_a_small_second_class_is_not_lost_in_soft_edges(tmp_path, soften, second):
    pixels = np.dstack([WHITE] * 3)
    pixels[20:28, 60:68] = second
    SOFTENINGS[soften](pixels).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="soft edges"):
        read_picture_mask(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "options"), [("a.jpg", {}), ("a.png", {"format": "JPEG"}), ("a.tif", {"compression": "jpeg"})]
)
@pytest.mark.parametrize("white", [2, 255])
def test_low_labels_do_not_vanish_in_a_jpeg(tmp_path, name, options, white):
    labels = np.pad(DISC.astype(np.uint8) * white, ((0, 0), (0, 48)))
    labels[16:40, 96:120] = 1
    Image.fromarray(labels).save(tmp_path / name, quality=95, **options)
    with pytest.raises(InputError, match="JPEG"):
        read_picture_mask(tmp_path / name)


@given(seed=st.integers(0, 999), classes=st.integers(2, 120), step=st.sampled_from([1, 2]))
def test_true_classes_are_never_taken_for_soft_edges(tmp_path_factory, seed, classes, step):
    centres = np.random.default_rng(seed).uniform(0, 64, (classes, 2, 1, 1))
    labels = (np.linalg.norm(np.indices((64, 64)) - centres, axis=1).argmin(axis=0) * step).astype(np.uint8)
    Image.fromarray(labels).save(path := tmp_path_factory.mktemp("parcels") / "a.png")
    np.testing.assert_array_equal(read_picture_mask(path), labels)


def test_thin_lines_of_several_classes_are_labels(tmp_path):
    labels = np.zeros((40, 40), np.uint8)
    labels[5], labels[15], labels[25], labels[:, 20] = 60, 120, 180, 240
    Image.fromarray(labels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_picture_mask(tmp_path / "a.png"), labels)


def test_soft_transparency_does_not_widen_a_mask(tmp_path):
    opacity = np.asarray(SOFTENINGS["blurred"](WHITE))
    Image.fromarray(np.dstack([0 * WHITE + 255] * 3 + [opacity])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_picture_mask(tmp_path / "a.png"), (opacity > 127) * 255)


@pytest.mark.parametrize(
    ("indices", "palette", "label"),
    [(DISC * 2, [0, 0, 0, 128, 0, 0, 128, 128, 128], 2), (~DISC, [255, 0, 0, 0, 0, 0], COLOUR + 0xFF0000)],
    ids=["a grey among colours", "black second"],
)
def test_a_palettes_order_and_greys_change_no_class(tmp_path, indices, palette, label):
    paletted(indices, palette).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_picture_mask(tmp_path / "a.png"), DISC * label)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("opaque", [0, 1])
def test_sixteen_bit_channels_keep_their_depth(tmp_path, name, opaque):
    colours = np.random.default_rng(0).integers(1024, size=(6, 8, 3), dtype=np.uint16)

    def saved(rgb):
        cv2.imwrite(str(tmp_path / name), np.dstack([rgb[..., ::-1], *[np.full((6, 8), 65535, np.uint16)] * opaque]))
        return tmp_path / name

    np.testing.assert_allclose(read_picture(saved(colours)) * 257, colours, rtol=1e-6)
    np.testing.assert_array_equal(read_picture(saved(colours[..., [0, 0, 0]])), colours[..., :1])
    labels = (colours[..., [0, 0, 0]] > 500).astype(np.uint16)
    np.testing.assert_array_equal(read_picture_mask(saved(labels)), labels[..., 0])


def test_real_ten_bit_slices_in_rgb_keep_every_level(generate):
    for file in (generate("picture_16_bit_rgb") / "images").iterdir():
        np.testing.assert_array_equal(read_picture(file)[..., 0], cv2.imread(str(file), cv2.IMREAD_UNCHANGED)[..., 0])
        assert len(np.unique(read_picture(file))) > 200


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_are_turned_as_pillow_turns_them(orientation):
    picture = Image.fromarray(WHITE[5:, :])
    picture.getexif()[0x0112] = orientation
    np.testing.assert_array_equal(upright(WHITE[5:, :], orientation), ImageOps.exif_transpose(picture))
