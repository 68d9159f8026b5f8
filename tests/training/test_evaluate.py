"""Scores against scikit-learn's, and no score from outputs that are not numbers."""

import numpy as np
import pytest
from own_layers import labelled

import gdeep
import gmat
from gdeep import Dataset, Dense, Sequential

metrics = pytest.importorskip("sklearn.metrics")


def evaluate(model, x, y, loss=None):
    trainer = gdeep.Trainer(model, gdeep.SGD(), loss=loss or gdeep.CrossEntropy())
    return trainer.evaluate(Dataset(x, y))


def passing(width):
    """A model whose output is its input."""
    return Sequential([gdeep.Flatten()], width)


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("rows", [1, 400_003])
def test_scores_by_class(one_hot, rows):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=rows)  # class 4 never comes, and class 0 is never predicted
    x = (rng.integers(3, size=(rows, 5)) + np.eye(5)[y] - [9, 0, 0, 0, 0]).astype(np.float32)
    score = evaluate(passing(5), x, np.eye(5)[y] if one_hot else y)
    pair, labels = (y, x.argmax(axis=1)), range(5)
    assert score.accuracy == metrics.accuracy_score(*pair)
    np.testing.assert_array_equal(score.confusion, metrics.confusion_matrix(*pair, labels=labels))
    expected = metrics.precision_recall_fscore_support(*pair, labels=labels, zero_division=0)
    np.testing.assert_allclose([score.precision, score.recall, score.f1, score.support], expected)
    macro = metrics.f1_score(*pair, average="macro", zero_division=0)
    assert score.scores()["f1"] == pytest.approx(macro)
    assert score.rmse is score.r2 is None


def test_table():
    score = evaluate(passing(1), [[2], [2], [-2], [2]], [1, 1, 0, 0], gdeep.BinaryCrossEntropy())
    assert score.table(["no", "yes"]).splitlines() == [
        "loss 0.6269  accuracy 0.7500",
        "class  precision  recall      f1  support",
        "no        1.0000  0.5000  0.6667        2",
        "yes       0.6667  1.0000  0.8000        2",
    ]
    assert str(score) == score.table([0, 1])


def test_regression_scores():
    rng = np.random.default_rng(0)
    y = (rng.standard_normal((999, 3)) * [1, 5, 0] + [1e4, 0, 2]).astype(np.float32)
    x = y + rng.standard_normal(y.shape, np.float32)
    score = evaluate(passing(3), x, y, gdeep.MeanSquaredError())
    pair = y.astype(float), x.astype(float)
    assert score.loss == pytest.approx(metrics.mean_squared_error(*pair), 1e-5)
    assert score.rmse == pytest.approx(metrics.mean_squared_error(*pair) ** 0.5)
    assert score.r2 == pytest.approx(metrics.r2_score(*pair))
    assert score.accuracy is None
    assert f"r2 {score.r2:.4f}" in str(score)


def test_regression_scores_are_against_the_targets_as_given():
    x, y = np.full((2, 1), 2.0**31), 2.0**31 + np.array([-30, 30])  # equal in float32
    score = evaluate(passing(1), x, y, gdeep.MeanSquaredError())
    assert (score.rmse, score.r2) == (30, 0)


def test_rows_that_all_weigh_nothing_have_no_mean_loss():
    assert np.isnan(evaluate(passing(2), [[0, 1]], [0], gdeep.CrossEntropy(0, [0, 1])).loss)


@pytest.mark.parametrize(
    "after",
    [
        [],
        [gdeep.Softmax()],
        [gdeep.ReLU(), Dense(70), gdeep.ReLU(), Dense(3)],
        [gdeep.Sigmoid(), Dense(3)],
        [gdeep.Tanh(), Dense(3)],
        [gdeep.GELU(), Dense(3)],
    ],
    ids=lambda layers: type(layers[0]).__name__ if layers else "last",
)
def test_a_nan_inside_the_model_is_never_a_prediction_or_a_score(after):
    model = Sequential([gdeep.Activation(gmat.sqrt), *after], 3)
    x, y = np.zeros((40, 3)), np.zeros(40)
    x[23, 1] = -1
    for call in (model.predict, model.classify, lambda x: evaluate(model, x, y)):
        with pytest.raises(gdeep.DivergedError, match="output for row 23 of x is not finite"):
            call(x)


@pytest.mark.parametrize("place", range(4))
def test_max_pooling_does_not_hide_a_nan(place):
    model = Sequential([gdeep.Activation(gmat.sqrt), gdeep.MaxPool2D(2)], (2, 2, 1))
    with pytest.raises(gdeep.DivergedError):
        model.predict(1 - 2.0 * (np.arange(4) == place).reshape(1, 2, 2, 1))


@pytest.mark.parametrize(
    "loss", [gdeep.CrossEntropy(), gdeep.BinaryCrossEntropy(), gdeep.MeanSquaredError()]
)
def test_weights_that_overflow_give_no_score(loss):
    model, data = Sequential([Dense(4), Dense(3)], 6), labelled(9)
    model.set_weights([w * 1e30 for w in model.get_weights()])
    with pytest.raises(gdeep.DivergedError, match="not finite"):
        evaluate(model, data.x, np.eye(3)[data.y], loss)


@pytest.mark.parametrize("loss", [gdeep.CrossEntropy(), gdeep.BinaryCrossEntropy()])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_infinite_output_is_no_class(loss, sign):
    model, x = Sequential([gdeep.Rescale(1e30)], 3), np.zeros((40, 3))
    x[23, 1] = sign * 1e30
    with pytest.raises(gdeep.DivergedError, match="row 23"):
        evaluate(model, x, np.eye(3)[[0] * 40], loss)


def test_more_pairs_of_classes_than_float32_can_number():
    classes, rng = 5000, np.random.default_rng(0)
    y, guesses = rng.integers(4990, classes, size=(2, 500))
    x = guesses[:, None] == np.arange(classes)
    score = evaluate(passing(classes), x, y)
    assert score.accuracy == metrics.accuracy_score(y, guesses)
    np.testing.assert_allclose(score.recall[4990:], metrics.recall_score(y, guesses, average=None))


def test_each_output_of_a_row_is_a_yes_or_a_no():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((99, 2, 3)), rng.random((99, 2, 3))
    score = evaluate(Sequential([gdeep.Rescale(2)], (2, 3)), x, y, gdeep.BinaryCrossEntropy())
    expected = metrics.confusion_matrix(y.ravel() > 0.5, x.ravel() > 0)
    np.testing.assert_array_equal(score.confusion, expected)
