import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from flwr_dplmdc import PLLCSAClassifier, load_model
from flwr_dplmdc.errors import InputError
from simulations.datasets import load
from simulations.trials import fold_trial


@pytest.mark.filterwarnings("ignore:Label column")
@parametrize_with_checks([PLLCSAClassifier(n_iterations=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_several_columns_of_typed_cells_are_learned_recovered_and_saved(tmp_path):
    iris = load_iris(as_frame=True)
    truth = pd.DataFrame(
        {
            "species": iris.target_names[iris.target],
            "petal": np.where(iris.data["petal length (cm)"] > 3, "long", "short"),
        }
    )
    typed = truth.copy()
    typed.loc[::2, "species"] += "|" + np.random.default_rng(0).choice(iris.target_names, 75)
    typed.loc[::3, "petal"] = None
    model = PLLCSAClassifier().fit(iris.data, typed)
    assert ((model.predict(iris.data) == truth).mean() > 0.93).all()
    recovered = model.recover(iris.data, typed)
    assert all(a in cell.split("|") for a, cell in zip(recovered[:, 0], typed.species, strict=True))
    model.save(tmp_path / "model.npz")
    saved = load_model(tmp_path / "model.npz").predict_proba(iris.data)
    assert np.array_equal(np.hstack(saved), np.hstack(model.predict_proba(iris.data)))


def test_a_class_held_by_one_row_is_kept_and_a_declared_one_is_known():
    model = PLLCSAClassifier(schema={"columns": {"rock": {"classes": ["a", "b", "c"]}}})
    model.fit([[0], [1], [9]], pd.Series(["a", "a", "b"], name="rock"))
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict([[9]]).tolist() == ["b"]


def test_labels_that_are_all_blank_are_refused():
    with pytest.raises(InputError):
        PLLCSAClassifier().fit([[0], [1]], [None, None])


@pytest.mark.parametrize(("name", "least"), [("Lost", 0.81), ("MSRCv2", 0.62)])
def test_ten_fold_accuracy_on_the_real_sets(benchmark_data, name, least):
    data, right = load(name, benchmark_data), []
    for trial in (fold_trial(data, 0, fold, 10) for fold in range(10)):
        model = PLLCSAClassifier().fit(trial.features, trial.labels())
        right.extend(model.predict(trial.test_features) == trial.test_truth)
    assert np.mean(right) >= least
