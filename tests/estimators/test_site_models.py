"""Sites that differ: their own models, the newcomer's, and `adapt`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from flwr_dplmdc import DPLMDCClassifier, PLLCSAClassifier, load_model
from flwr_dplmdc.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"map_size": 32}
DIFFERENT = {"columns": {"y": {"sites_differ": True}}}


def rows(seed, n_rows, rule=lambda X: 2 * X.a):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["a", "b", "c", "own"])
    X["ward"] = rng.choice([f"{seed % 100}-{k}" for k in range(4)], n_rows)
    return X, pd.Series(rng.random(n_rows) < expit(rule(X)), name="y")


def study(*rules, n_rows=200, columns=(), **settings):
    """Only site 0 has the ``columns`` beyond a, b and c."""
    parts = [rows(site, n_rows, *filter(None, [rule])) for site, rule in enumerate(rules)]
    X = pd.concat(X[["a", "b", "c", *(() if i else columns)]] for i, (X, _) in enumerate(parts))
    sites = np.arange(len(rules)).repeat(n_rows)
    return DPLMDCClassifier(**QUICK, **settings).fit(X, pd.concat(y for _, y in parts), sites=sites)


def regret(model, rule, columns=slice(None)):
    """Return the mean gap to the true probabilities, on new rows of site 0."""
    X, _ = rows(100, 2000)
    return np.abs(model.predict_proba(X.loc[:, columns])[:, 1] - expit(rule(X))).mean()


@pytest.fixture(scope="module")
def alike():
    return study(None, None, None, None, n_rows=250)


def test_sites_that_are_alike_keep_the_shared_model(alike):
    X, _ = rows(9, 200)
    for own in alike.site_models_.values():
        np.testing.assert_allclose(own.predict_proba(X), alike.predict_proba(X), atol=0.06)
        assert own.predictor.base is None


@pytest.mark.parametrize(
    ("rule", "columns"),
    [
        (lambda X: 2 * X.a + 3, []),
        (lambda X: -2 * X.a, []),
        (lambda X: 2 * X.a + 3 * X.b, []),
        (lambda X: X.a + 4 * X.own, ["own"]),
        (lambda X: 2 * X.a + 5 * X.ward.isin(["0-0", "0-1"]) - 2.5, ["ward"]),
    ],
    ids=["class shares", "reversed", "another rule", "own column", "own categories"],
)
def test_a_site_that_differs_gets_a_model_that_fits_it(rule, columns, tmp_path):
    fitted = study(rule, None, None, None, None, n_rows=300, columns=columns, schema=DIFFERENT)
    fitted.site_models_[0].save(tmp_path / "own.npz")
    own = load_model(tmp_path / "own.npz")
    assert regret(own, rule) < min(0.085, regret(fitted, rule) / 1.5)
    assert [feature.name for feature in fitted.model_.schema.features] == ["a", "b", "c"]
    assert regret(fitted.site_models_[1], lambda X: 2 * X.a) < 0.085


def test_the_shared_part_learns_the_effect_within_sites_and_not_that_between_them():
    rng, sites = np.random.default_rng(0), np.arange(6).repeat(300)
    within = rng.normal(size=1800)
    y = rng.random(1800) < expit(1.2 * (sites - 2.5) - 1.5 * within)
    shared = {}
    fitted = DPLMDCClassifier(**QUICK).fit(
        (within + sites)[:, None], y, sites, lambda _, s: shared.update(s)
    )
    low, high = logit(shared[2].predict_proba([[1], [3]])[:, 1])
    assert high < low - 0.5  # over all the rows together, it rises
    own = fitted.site_models_[2].predict_proba([[1], [3]])[:, 1]
    np.testing.assert_allclose(own, expit([0.9, -2.1]), atol=0.1)


def test_the_networks_model_is_calibrated_for_a_new_site():
    shifts = np.linspace(-3, 3, 12)
    fitted = study(*(lambda X, shift=shift: 2 * X.a + shift for shift in shifts), n_rows=120)
    X, _ = rows(100, 2000)
    anywhere = np.mean([expit(2 * X.a + shift) for shift in shifts], axis=0)
    assert np.abs(fitted.predict_proba(X)[:, 1] - anywhere).mean() < 0.04
    score = fitted.summary_.columns[0].held_out
    assert score.among_candidates > score.shared_among_candidates + 0.04


def test_sites_of_one_class_each_still_teach_the_network():
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(3).repeat(200), rng.integers(3, size=1000)]
    X = 2 * np.eye(3)[y] + rng.normal(size=(1600, 3))
    fitted = DPLMDCClassifier(**QUICK).fit(X[:600], y[:600], sites=np.arange(600) // 100)
    assert fitted.score(X[600:], y[600:]) > np.mean(X[600:].argmax(axis=1) == y[600:]) - 0.04


def test_without_a_graph_no_other_sites_label_moves_a_sites_model():
    X, _ = rows(9, 200)
    first, second = (study(None, rule, rule, topology="none") for rule in (None, lambda X: 4 * X.b))
    expected = first.site_models_[0].predict_proba(X)
    np.testing.assert_array_equal(second.site_models_[0].predict_proba(X), expected)
    own, y = rows(0, 200)
    pooled = DPLMDCClassifier(**QUICK).fit(own[["a", "b", "c"]], y)
    np.testing.assert_allclose(pooled.predict_proba(X), expected, atol=0.03)


def test_without_a_graph_the_held_out_score_is_the_mean_models():
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(4).repeat(200), rng.integers(4, size=2000)]
    X = np.eye(4)[y] + rng.normal(size=(2800, 4))
    fitted = DPLMDCClassifier(topology="none", **QUICK)
    fitted.fit(X[:800], y[:800], sites=np.arange(800) // 100)
    claimed = fitted.summary_.columns[0].held_out.exact_accuracy
    assert claimed == pytest.approx(fitted.score(X[800:], y[800:]), abs=0.05)


@pytest.mark.parametrize(
    "rule", [lambda X: 2 * X.a - 2.5, lambda X: X.a + 4 * X.own], ids=["class shares", "own column"]
)
def test_adapt_fits_a_newcomer_and_leaves_the_model_as_it_was(alike, rule):
    X, y = rows(0, 300, rule)
    before = alike.predict_proba(X)
    adapted = alike.model_.adapt(X, y)
    assert regret(adapted, rule) < min(0.085, regret(alike, rule) / 2)
    assert adapted.beside("unadapted")["y"].gain_low > 0
    np.testing.assert_array_equal(alike.predict_proba(X), before)
    assert regret(adapted.adapt(*rows(200, 300, rule)), rule) < 0.085


@pytest.mark.parametrize("n_rows", [1, 6, 200])
def test_adapt_changes_nothing_without_evidence(alike, n_rows):
    X, y = rows(50, n_rows)
    np.testing.assert_allclose(alike.model_.adapt(X, y).predict_proba(X), alike.predict_proba(X))


def test_adapt_takes_arrays_and_a_least_squares_model():
    (X, y), rule = rows(1, 200), lambda X: 2 * X.a + 3
    new, labels = rows(0, 200, rule)
    for fitted in (PLLCSAClassifier(), DPLMDCClassifier("paper", max_rounds=30)):
        model = fitted.fit(X.iloc[:, :3].to_numpy(), y.to_numpy()).model_
        adapted = model.adapt(new.iloc[:, :3].to_numpy(), labels.to_numpy())
        assert regret(adapted, rule, ["a", "b", "c"]) < regret(model, rule, ["a", "b", "c"]) / 2


def test_adapt_never_uses_a_column_that_the_study_ignored():
    X, y = rows(0, 200)
    model = DPLMDCClassifier(schema={"ignore": ["own"]}, **QUICK).fit(X, y).model_
    adapted = model.adapt(X.assign(own=y + 0.0), y)
    assert "own" not in [feature.name for feature in adapted.schema.features]


def test_adapt_reads_an_absent_column_as_blank_unless_it_may_be_misspelt():
    X, y = rows(0, 200)
    X = X.rename(columns={"c": "pressure"})
    model = DPLMDCClassifier(**QUICK).fit(X, y).model_
    lacking = X.drop(columns="pressure")
    assert np.mean(model.adapt(lacking, y).predict(lacking) == y) > 0.7
    with pytest.raises(InputError, match='lacks the feature column "pressure"'):
        model.adapt(X.rename(columns={"pressure": "presure"}), y)
    with pytest.raises(InputError, match="nothing to adapt to"):
        model.adapt(X, [None] * 200)


def test_a_feature_that_some_sites_lack_is_blank_there():
    X, y = rows(0, 600, lambda X: X.a + 3 * X.b)
    X, sites = X[["a", "b", "c"]], np.arange(600) % 3
    with pytest.warns(UserWarning, match='"b" counts as blank at site "2"'):
        fitted = DPLMDCClassifier(**QUICK).fit(X.assign(b=X.b.mask(sites == 2)), y, sites=sites)
    assert regret(fitted.site_models_[0], lambda X: X.a + 3 * X.b) < 0.09
    np.testing.assert_array_equal(
        fitted.predict_proba(X.drop(columns="b")), fitted.predict_proba(X.assign(b=np.nan))
    )
    with pytest.raises(InputError, match='lacks the feature column "a"'):
        fitted.predict(X.drop(columns="a"))


def test_that_a_cell_is_blank_is_learnt(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 3)), rng.random(900) < 0.3
    X[y, 1] = np.nan
    fitted = DPLMDCClassifier(feature_map="linear").fit(X[:600], y[:600], sites=np.arange(600) % 3)
    fitted.save(tmp_path / "model.npz")
    assert (load_model(tmp_path / "model.npz").predict(X[600:]) == y[600:]).all()


@pytest.mark.parametrize("as_given", [lambda frame: frame, lambda frame: frame.to_numpy()])
def test_a_label_column_that_is_blank_everywhere_is_left_out(as_given):
    X, y = rows(0, 120)
    Y = as_given(pd.DataFrame({"empty": None, "y": y}))
    with pytest.warns(UserWarning, match="is blank at every site, so it is left out"):
        fitted = DPLMDCClassifier(**QUICK).fit(X, Y, sites=np.arange(120) % 2)
    assert fitted.recover(X, Y).tolist() == y.to_numpy()[:, None].tolist()
    assert fitted.score(X, Y) > 0.7
