"""``Augment`` against SciPy. Two channels that hold x and y show each image's random map."""

import numpy as np
import pytest
from own_layers import assert_same_weights, labelled
from test_device_arrays import Device
from test_fit import Watch

import gdeep
from gdeep import Augment
from gmat import backends

HEIGHT, WIDTH = 21, 27
CENTRE = np.array([WIDTH - 1, HEIGHT - 1]) / 2


def augmented(layer, images, **options):
    seen = []
    model = gdeep.Sequential([layer, Watch(lambda x: seen.append(x.copy()))], images.shape[1:])
    trainer = gdeep.Trainer(model, gdeep.SGD(), loss=gdeep.MeanSquaredError(), **options)
    trainer.step(images, images)
    assert (model.predict(images) == images).all()
    return np.concatenate(seen)


def pictures(count):
    images = np.random.default_rng(0).random((count, HEIGHT, WIDTH, 3), np.float32)
    images[..., 1], images[..., 0] = np.indices((HEIGHT, WIDTH))
    return images


def maps(output):
    """For each image, the matrix and the place that give the source of a pixel near the centre."""
    near = output[:, HEIGHT // 2 :, WIDTH // 2 :, :2].astype(float)
    centre = near[:, 0, 0]
    return np.stack([near[:, 0, 1] - centre, near[:, 1, 0] - centre], axis=-1), centre


def test_pixels_are_those_of_scipy_and_the_maps_fill_their_ranges():
    ndimage = pytest.importorskip("scipy.ndimage")
    images = pictures(400)
    output = augmented(Augment(shift=0.1, rotate=170, scale=0.2), images)
    matrices, centres = maps(output)
    for image, found, matrix, centre in zip(images[:40], output, matrices, centres, strict=False):
        offset = (centre - matrix @ CENTRE)[::-1]
        wanted = ndimage.affine_transform(
            image[..., 2], matrix[::-1, ::-1], offset, order=1, mode="nearest"
        )
        np.testing.assert_allclose(found[..., 2], wanted, atol=2e-4)
    zooms = np.linalg.det(matrices) ** -0.5
    np.testing.assert_allclose(np.hypot(*matrices[:, 0].T) * zooms, 1, atol=1e-4)  # no shear
    angles = np.degrees(np.arctan2(matrices[:, 0, 1], matrices[:, 0, 0]))
    shifts = np.linalg.solve(matrices, (CENTRE - centres)[..., None])[..., 0] / [WIDTH, HEIGHT]
    draws = np.column_stack([shifts / 0.1, angles / 170, (zooms - 1) / 0.2])
    np.testing.assert_allclose(np.sort(draws, axis=0).T, [np.linspace(-1, 1, 400)] * 4, atol=0.15)
    assert abs(draws).max() < 1.001
    np.testing.assert_allclose(np.corrcoef(draws.T), np.eye(4), atol=0.15)


@pytest.mark.parametrize(
    ("flip", "kinds"), [(None, [()]), ("horizontal", [(), 1]), ("both", [(), 0, 1, (0, 1)])]
)
def test_flips_are_exact_and_even(flip, kinds):
    images = pictures(200)
    output = augmented(Augment(flip=flip), images)
    counts = [
        sum((a == np.flip(b, axes)).all() for a, b in zip(output, images, strict=True))
        for axes in kinds
    ]
    assert sum(counts) == 200
    assert min(counts) > 140 / len(kinds)


def test_it_is_random_by_position_on_every_backend():
    layer, images = Augment(0.2, 30, 0.1, "vertical"), pictures(9)
    expected = augmented(layer, images)
    assert abs(augmented(layer, images, seed=1) - expected).max() > 1
    np.testing.assert_allclose(augmented(layer, images, piece_size=4), expected, atol=1e-4)
    for backend in (backends.Backend(), Device()):
        with backends.using(backend):
            np.testing.assert_allclose(augmented(layer, images), expected, atol=1e-4)


def test_a_convolutional_model_trains_as_on_the_reference_and_is_saved(tmp_path):
    def trained():
        layers = [gdeep.Rescale(0.5), Augment(0.1, 20, 0.1), gdeep.Conv2D(16, 3), gdeep.Tanh()]
        model = gdeep.Sequential([*layers, gdeep.GlobalAvgPool2D(), gdeep.Dense(3)], (28, 28, 1))
        trainer = gdeep.Trainer(model, gdeep.SGD(1), batch_size=64)
        trainer.fit(labelled(130, (28, 28, 1)), progress=False)
        return model

    with backends.using(backends.Backend()):
        expected = trained().get_weights()
    gdeep.save(trained(), tmp_path / "model.pkl")
    loaded = gdeep.load(tmp_path / "model.pkl")
    assert loaded.layers[1] == Augment(0.1, 20, 0.1)
    assert_same_weights(loaded.get_weights(), expected, 1e-5)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [Augment(shift=2)], "shift, a share of the size"),
        (lambda: [Augment(flip=True)], "'horizontal'"),
        (lambda: [gdeep.Flatten(), Augment()], "needs images"),
        (lambda: [gdeep.Conv2D(1, 1), Augment()], r"put it before layer 0 \(Conv2D\)"),
    ],
)
def test_bad_settings(layers, message):
    with pytest.raises(gdeep.InputError, match=message):
        model = gdeep.Sequential(layers(), (4, 4, 1))
        gdeep.Trainer(model, gdeep.SGD(), loss=gdeep.MeanSquaredError())
