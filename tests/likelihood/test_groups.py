"""Which rows are held out together."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from flwr_dplmdc.learning import twins
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.groups import Identifiers
from flwr_dplmdc.learning.likelihood.held_out import Folds
from flwr_dplmdc.learning.rows import LocalRows


def groups_of(features, *identifiers, classes=None, is_given=False):
    classes = np.arange(len(features)) % 2 if classes is None else classes
    candidates = np.eye(classes.max() + 1, dtype=bool)[classes]
    hashes = np.array(identifiers, np.uint64).reshape(-1, len(features))
    columns = Columns((classes.max() + 1,))
    levels = np.zeros(features.shape[1], int)
    rows = LocalRows(features, candidates, columns, Identifiers(hashes, is_given), levels)
    return rows.on_their_own().groups


def visits(seed, n_features, jitter, n_people=80):
    rng = np.random.default_rng(seed)
    people = rng.permutation(np.arange(n_people).repeat(rng.integers(1, 8, n_people)))
    features = rng.normal(size=(n_people, n_features))[people]
    return features + jitter * rng.normal(size=features.shape), people


@pytest.mark.parametrize(
    ("n_features", "jitter"), [(3, 0), (8, 0), (8, 0.05), (30, 0.3), (300, 0.5)]
)
def test_copies_and_near_twins_are_found_in_any_order(n_features, jitter):
    features, people = visits(0, n_features, jitter)
    assert adjusted_rand_score(people, groups_of(features).numbers) > 0.85


def test_twins_are_found_in_a_table_of_several_blocks(monkeypatch):
    monkeypatch.setattr(twins, "BLOCK_ROWS", 600)
    features, people = visits(0, 20, 0.05, n_people=500)
    assert adjusted_rand_score(people, groups_of(features).numbers) > 0.85


@pytest.mark.parametrize("n_features", [1, 2, 5, 50])
@pytest.mark.parametrize("n_rows", [20, 400])
def test_unrelated_rows_stay_apart(n_features, n_rows):
    assert not groups_of(np.random.default_rng(n_rows).normal(size=(n_rows, n_features))).n_repeats


def test_rows_of_few_values_are_equal_by_coincidence():
    rng = np.random.default_rng(0)
    levels = np.eye(40)[rng.integers(40, size=600)]
    for features in (rng.integers(3, size=(600, 4)) + 0.0, levels, np.hstack([levels, levels])):
        assert not groups_of(features).n_repeats


def test_rows_that_tie_in_their_few_measurements_are_not_twins():
    rng = np.random.default_rng(0)
    ages, answers = rng.integers(18, 90, size=(3000, 2)), rng.integers(2, size=(3000, 40))
    assert not groups_of(np.hstack([ages, answers]) + 0.0).n_repeats


def test_tight_classes_are_not_taken_for_twins():
    features, people = visits(0, 20, 0.05)
    assert not groups_of(features, classes=people).n_repeats


def test_a_given_group_is_all_that_joins_rows():
    features, people = visits(0, 8, 0)
    given = np.where(np.arange(len(people)) < 10, 0, np.arange(len(people)) // 2)  # 0 is a blank
    numbers = groups_of(features, given, is_given=True).numbers
    assert np.bincount(numbers)[numbers][:20].tolist() == [1] * 10 + [2] * 10


def test_an_identifier_of_something_larger_than_a_person_is_not_used():
    features = np.random.default_rng(0).normal(size=(120, 3))
    people = 1 + np.arange(120) // 3
    assert adjusted_rand_score(people, groups_of(features, 1 + people % 5, people).numbers) == 1


def test_sites_put_one_person_and_one_row_in_the_same_fold():
    (features, people), folds = visits(0, 8, 0), Folds(4, 4, seed=3)
    noise = np.random.default_rng(1).normal(size=features.shape)
    for deal in (
        lambda rows: groups_of(features[rows]),
        lambda rows: groups_of(noise[rows], 1 + people[rows], is_given=True),
    ):
        parts = np.empty(len(people), int)
        for rows in (np.s_[::2], np.s_[1::2]):
            parts[rows] = folds.deal(deal(rows))
        assert len(set(zip(people, parts, strict=True))) == 80 and len(set(parts)) == 4
