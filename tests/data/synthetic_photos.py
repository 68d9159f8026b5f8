"""Photos of known digits, made from the shipped sample."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = (640, 480)


def strokes(digit, height=300, centre=(0.5, 0.5), thinning=0, size=SIZE):
    """An MNIST digit enlarged on an empty page, as ink coverage from 0 to 1."""
    side = round(height * 28 / 20)
    large = Image.fromarray(digit[..., 0]).resize((side, side), Image.Resampling.BICUBIC)
    page = Image.new("L", size)
    page.paste(large, tuple(round(c * n - side / 2) for c, n in zip(centre, size, strict=True)))
    mask = np.asarray(page) > 100
    for _ in range(thinning):
        mask = _thin(mask)
    return mask.astype(float)


def _thin(mask):
    """Peel a pixel off each side wherever the stroke stays at least three pixels wide."""
    for axis in (0, 1):
        for way in (1, -1):
            thick = np.all([np.roll(mask, way * n, axis) for n in (1, 2, 3, 4)], axis=0)
            mask = mask & ~(thick & ~np.roll(mask, -way, axis))
    return mask


def write(ink, paper=(225, 220, 205), pen=(30, 35, 80)):
    return np.asarray(paper, float) * (1 - ink[..., None]) + np.asarray(pen) * ink[..., None]


def ruled(rng, squared=False, colour=(140, 160, 200)):
    sheet = Image.new("RGB", (900, 900), (228, 225, 215))
    draw = ImageDraw.Draw(sheet)
    for at in range(rng.integers(40), 900, rng.integers(45, 110)):
        draw.line((0, at, 900, at), colour, 3)
        if squared:
            draw.line((at, 0, at, 900), colour, 3)
    turned = sheet.rotate(rng.uniform(-8, 8), Image.Resampling.BILINEAR)
    return np.asarray(turned.crop((130, 210, 770, 690)), float)


def shadowed(page, rng):
    """Light that falls off across the page, and the hard shadow of a phone."""
    y, x = np.indices(page.shape[:2]) / max(page.shape)
    angle = rng.uniform(0, 2 * np.pi)
    across = (x - 0.5) * np.cos(angle) + (y - 0.37) * np.sin(angle) + rng.uniform(-0.2, 0.2)
    return page * ((0.72 + 0.28 * np.tanh(across * 60)) * (1 - 0.3 * x))[..., None]


def on_table(page, rng, table=(70, 45, 30)):
    corners = np.array([(130, 50), (510, 50), (510, 430), (130, 430)]) + rng.integers(
        -30, 30, (4, 2)
    )
    sheet = Image.new("1", SIZE)
    ImageDraw.Draw(sheet).polygon(corners.ravel().tolist(), fill=1)
    grain = rng.normal(0, 5, (SIZE[1], 1, 1))
    return np.where(np.asarray(sheet)[..., None], page, np.add(table, grain))


def specked(page, rng):
    page = page.copy()
    for row, column in rng.integers(0, page.shape[:2], (12, 2)):
        page[row : row + 4, column : column + 4] = 50
    return page


def photograph(page, rng, noise=3):
    picture = Image.fromarray(page.clip(0, 255).astype(np.uint8))
    blurred = np.asarray(picture.filter(ImageFilter.GaussianBlur(0.8)))
    grain = rng.normal(0, noise, (*blurred.shape[:2], 1))
    return Image.fromarray((blurred + grain).clip(0, 255).astype(np.uint8))


def _plain(ink, rng):
    return photograph(write(ink), rng)


# A scene's name: where the digit goes, and how the ink becomes a photo.
SCENES = {
    "plain": ({}, _plain),
    "thin pen": ({"thinning": 16}, _plain),
    "small": ({"height": 36}, _plain),
    "off centre": ({"height": 90, "centre": (0.14, 0.8)}, _plain),
    "tight crop": ({"height": 200, "size": (200, 200)}, _plain),
    "thumbnail": ({"height": 26, "size": (36, 36)}, _plain),
    "chalk": ({}, lambda ink, rng: photograph(write(ink, (40, 70, 55), (215, 220, 215)), rng)),
    "pencil": ({"thinning": 12}, lambda ink, rng: photograph(write(ink, pen=(185,) * 3), rng)),
    "red on green": ({}, lambda ink, rng: photograph(write(ink, (0, 130, 0), (255, 0, 0)), rng)),
    "noise": ({}, lambda ink, rng: photograph(write(ink) * 0.5, rng, noise=16)),
    "specks": ({"height": 150}, lambda ink, rng: photograph(specked(write(ink), rng), rng)),
    "shadow": ({"height": 200}, lambda ink, rng: photograph(shadowed(write(ink), rng), rng)),
    "ruled": ({"thinning": 12}, lambda ink, rng: photograph(write(ink, ruled(rng)), rng)),
    "squared": (
        {"height": 200, "thinning": 6},
        lambda ink, rng: photograph(write(ink, ruled(rng, True, (110, 110, 120))), rng),
    ),
    "page edges": ({"height": 130}, lambda ink, rng: photograph(on_table(write(ink), rng), rng)),
    "desk": (
        {"height": 130, "thinning": 3},
        lambda ink, rng: photograph(shadowed(on_table(write(ink, ruled(rng)), rng), rng), rng),
    ),
}
