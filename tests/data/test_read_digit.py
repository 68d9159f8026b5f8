import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from synthetic_photos import SCENES, photograph, strokes, write

from gdeep.data import datasets, morphology
from gdeep.data.photos import read_digit
from gdeep.errors import InputError

SAMPLE, _ = datasets.mnist_sample()
DIGITS = np.stack([SAMPLE.x[SAMPLE.y == digit][0] for digit in range(10)])
INK = strokes(DIGITS[2])
PAGE = Image.fromarray(write(INK).astype(np.uint8))


def likeness(a, b):
    """The correlation at the best shift: centring rounds to a whole pixel, either way."""
    shifts = itertools.product((-1, 0, 1), repeat=2)
    return max(np.corrcoef(np.roll(a, shift, (0, 1)).ravel(), b.ravel())[0, 1] for shift in shifts)


def read(picture, path, **options):
    picture.save(path, **options)
    return read_digit(path)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(PAGE, tmp_path_factory.mktemp("clean") / "page.png")


@pytest.mark.parametrize("scene", SCENES)
def test_photo_gives_back_the_digit_it_was_made_from(scene, tmp_path):
    placement, take = SCENES[scene]
    rng = np.random.default_rng(0)
    for digit, original in enumerate(DIGITS):
        found = read(take(strokes(original, **placement), rng), tmp_path / "photo.jpg")
        likenesses = [likeness(found, other) for other in DIGITS]
        assert np.argmax(likenesses) == digit
        assert likenesses[digit] > 0.7


def test_result_is_laid_out_as_in_mnist(clean):
    assert (clean.shape, clean.dtype, clean.max()) == ((28, 28, 1), np.uint8, 255)
    rows, columns, _ = np.nonzero(clean)
    assert max(np.ptp(rows), np.ptp(columns)) + 1 == 20
    centre = np.average([rows, columns], axis=1, weights=clean[clean > 0])
    np.testing.assert_allclose(centre, 14, atol=0.5)


def on_nothing(colour):
    return Image.fromarray(np.dstack([np.full((*INK.shape, 3), colour), INK * 255]).astype("u1"))


def card():
    """The page with a transparent margin, under which the pixels are black."""
    picture = Image.new("RGBA", PAGE.size)
    picture.paste(PAGE.crop((120, 40, 520, 440)), (120, 40))
    return picture


GRAY = np.asarray(PAGE.convert("L"))
SAVED_AS = {
    "inverted.png": ImageOps.invert(PAGE),
    "cmyk.jpg": PAGE.convert("CMYK"),
    "cmyk.tif": PAGE.convert("CMYK"),
    "16 bits.png": Image.fromarray(GRAY.astype(np.uint16) * 257),
    "12 bits.tif": Image.fromarray(GRAY.astype(np.uint16) * 16),
    "float.tif": Image.fromarray(GRAY / np.float32(255)),
    "one bit.bmp": Image.fromarray(INK == 0),
    "palette.gif": PAGE,
    "page.webp": PAGE,
    "black on nothing.png": on_nothing(0),
    "white on nothing.png": on_nothing(255),
    "gray on nothing.png": on_nothing(128).convert("LA"),
    "palette on nothing.gif": on_nothing(0),
    "card.png": card(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_encoding_does_not_matter(name, clean, tmp_path):
    assert likeness(read(SAVED_AS[name], tmp_path / name), clean) > 0.95


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270")],
)
def test_exif_orientation_is_applied(orientation, stored, suffix, clean, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    found = read(PAGE.transpose(Image.Transpose[stored]), tmp_path / f"turned.{suffix}", exif=exif)
    assert likeness(found, clean) > 0.95


def test_small_thin_digit_in_twelve_megapixels(tmp_path):
    ink = strokes(DIGITS[2], height=160, thinning=8, size=(240, 240))
    page = Image.new("RGB", (4000, 3000), (225, 220, 205))
    page.paste(Image.fromarray(write(ink).astype(np.uint8)), (2900, 600))
    assert likeness(read(page, tmp_path / "large.jpg"), DIGITS[2]) > 0.7


def test_detached_stroke_is_kept_and_a_distant_one_is_not(tmp_path):
    ink = strokes(DIGITS[5], height=150)
    whole = read(photograph(write(ink), np.random.default_rng(0)), tmp_path / "whole.jpg")
    ink[205:213] = 0
    ink[400:440, 40:50] = 1
    broken = read(photograph(write(ink), np.random.default_rng(0)), tmp_path / "broken.jpg")
    assert likeness(broken, whole) > 0.9


# On a desk, a strip of lit paper is itself a light stroke on a dark ground.
@pytest.mark.parametrize("scene", [scene for scene in SCENES if scene != "desk"])
def test_blank_page_is_an_error(scene, tmp_path):
    placement, take = SCENES[scene]
    rng = np.random.default_rng(0)
    for _ in range(3):
        with pytest.raises(InputError, match=r"page\.jpg looks blank"):
            read(take(0 * strokes(DIGITS[0], **placement), rng), tmp_path / "page.jpg")


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (2, 500), (64, 64)])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "I;16"])
def test_flat_picture_is_blank(mode, size, tmp_path):
    with pytest.raises(InputError, match="blank"):
        read(Image.new(mode, size), tmp_path / "flat.png")


@pytest.mark.parametrize("side", [28, 64, 500])
def test_pure_noise_is_blank(side, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (side, side), np.uint8)
    with pytest.raises(InputError, match="blank"):
        read(Image.fromarray(noise), tmp_path / "noise.png")


def test_unreadable_file_is_named_with_the_cause(tmp_path):
    PAGE.save(tmp_path / "page.png")
    png = (tmp_path / "page.png").read_bytes()
    header = b"IHDR" + struct.pack(">2I", 50_000, 50_000) + png[24:29]
    PAGE.save(tmp_path / "page.jpg")
    for data, cause in [
        (b"", "empty"),
        (b"\0\0\0\x18ftypheic" + bytes(100), "HEIC"),
        ((tmp_path / "page.jpg").read_bytes()[:3000], "truncated"),
        (png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], "too large"),
    ]:
        (tmp_path / "bad.jpg").write_bytes(data)
        with pytest.raises(InputError, match=rf"bad\.jpg.*{cause}"):
            read_digit(tmp_path / "bad.jpg")
    with pytest.raises(InputError, match=r"absent\.jpg: No such file"):
        read_digit(tmp_path / "absent.jpg")


@pytest.mark.parametrize("density", [0, 0.2, 0.45, 1])
def test_shapes_agree_with_scipy(density):
    ndimage = pytest.importorskip("scipy.ndimage")
    levels = np.random.default_rng(0).random((40, 57), np.float32)
    np.testing.assert_array_equal(morphology.close(levels, 5), ndimage.grey_closing(levels, 11))
    found = morphology.label(levels < density)
    expected, _ = ndimage.label(levels < density, np.ones((3, 3)))
    pairs = set(zip(found.ravel(), expected.ravel(), strict=True))
    assert len(pairs) == len(np.unique(found)) == len(np.unique(expected))
