"""The scikit-learn estimators."""

import gc
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

pytest.importorskip("sklearn")

from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gdeep
from gdeep.sklearn import Classifier, Regressor

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 30, "learning_rate_init": 0.03, "random_state": 0}


@parametrize_with_checks([Classifier(**QUICK), Regressor(**QUICK)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_defaults_are_those_of_mlp_classifier():
    ours, theirs = Classifier().get_params(), MLPClassifier().get_params()
    differing = {name for name in ours if ours[name] != theirs.get(name)}
    assert differing == {"dropout", "standardize", "learning_rate_init"}


def test_the_default_rate_learns_sooner_than_a_constant_one():
    train, test = ((p.x.reshape(len(p), -1) / 255, p.y) for p in gdeep.datasets.mnist_sample())
    default, constant = (
        Classifier(max_iter=4, learning_rate_init=rate, random_state=0).fit(*train).score(*test)
        for rate in ("auto", 1e-3)
    )
    assert default > constant + 0.01


def test_defaults_learn_unscaled_columns_and_named_classes():
    x, y = load_wine(return_X_y=True)
    names = np.array(["red", "white", "rose"])[y]
    assert cross_val_score(Classifier(random_state=0), x, names, cv=3).mean() > 0.93


def test_regressor_learns_targets_of_any_size_and_its_model_stands_alone(tmp_path):
    x = np.random.default_rng(0).random((600, 2)) * [60, 1e-3] + [1.7e9, 0]
    y = np.column_stack([x[:, 0] + 5, x[:, 1] ** 2])
    regressor = Regressor(**QUICK).fit(x[:400], y[:400])
    assert regressor.score(x[400:], y[400:]) > 0.97
    gdeep.save(regressor.model_, tmp_path / "model.pkl")
    loaded = gdeep.load(tmp_path / "model.pkl")
    np.testing.assert_array_equal(loaded.predict(x), regressor.predict(x))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_alpha_is_as_strong_as_in_scikit_learn():
    x = np.random.default_rng(0).uniform(-1, 1, (150, 3))
    x = np.vstack([x, -x])  # so that the biases, which only gdeep decays, are near zero
    y = x.argmax(axis=1)
    settings = {**QUICK, "hidden_layer_sizes": (), "alpha": 30, "max_iter": 150, "tol": 0}
    settings |= {"batch_size": 300, "n_iter_no_change": 150}
    ours, theirs = (kind(**settings).fit(x, y) for kind in (Classifier, MLPClassifier))
    np.testing.assert_allclose(ours.model_.get_weights()[0], theirs.coefs_[0], atol=0.01)


def test_sparse_rows_give_what_dense_ones_do():
    x, y = load_digits(return_X_y=True)
    settings = {**QUICK, "max_iter": 2, "early_stopping": True}
    dense = Classifier(**settings).fit(x, y).predict_proba(x)
    thin = sparse.coo_array(x)
    np.testing.assert_allclose(Classifier(**settings).fit(thin, y).predict_proba(thin), dense)


def test_early_stopping_with_the_other_settings():
    x, y = load_digits(return_X_y=True)
    settings = {"solver": "sgd", "learning_rate": "cosine", "activation": "tanh", "dropout": 0.1}
    classifier = Classifier(early_stopping=True, n_iter_no_change=2, **settings, **QUICK).fit(x, y)
    assert np.argmax(classifier.validation_scores_) + 3 == classifier.n_iter_ < 30
    assert classifier.score(x, y) > 0.85


def test_grid_search_over_a_pipeline_in_two_processes():
    x, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(PCA(20, random_state=0), Classifier(**QUICK))
    grid = {"classifier__hidden_layer_sizes": [(2,), (32,)]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(x, y)
    assert search.best_params_ == {"classifier__hidden_layer_sizes": (32,)}
    assert search.best_score_ > 0.87


@pytest.mark.parametrize(
    "setting",
    [
        {"solver": "lbfgs"},
        {"activation": "swish"},
        {"learning_rate": "adaptive"},
        {"hidden_layer_sizes": (4, 0)},
        {"max_iter": 0},
        {"alpha": -1},
        {"batch_size": "all"},
    ],
    ids=repr,
)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Classifier(**setting).fit([[0], [1]], [0, 1])


def test_two_hundred_fits_neither_compile_nor_grow(tmp_path, monkeypatch):
    x, y = load_wine(return_X_y=True)

    def fit(widths):
        for width in widths:
            settings = {"alpha": 0.01 / width, "learning_rate_init": 0.1 / width, "max_iter": 1}
            Classifier((width,), **settings).fit(x, y).predict(x)
        gc.collect()
        return sys.getallocatedblocks()

    before = fit(range(2, 12))
    monkeypatch.setenv("GMAT_CACHE", os.fspath(tmp_path))  # where any new kernel would be kept
    assert fit(range(12, 202)) - before < 2000
    tracemalloc.start()  # too slow for all of them, but it sees arrays too
    fit(range(202, 212))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 200_000
    assert not list(tmp_path.iterdir())


def test_without_scikit_learn_the_error_has_the_command():
    source = "import sys; sys.modules['sklearn'] = None; import gdeep; gdeep.sklearn"
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert 'pip install "scikit-learn' in result.stderr.splitlines()[-1]
