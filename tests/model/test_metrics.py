import numpy as np
import pytest
from sklearn.metrics import accuracy_score, hamming_loss

from flwr_dplmdc.model.metrics import Scores, score_cells


@pytest.mark.parametrize("seed", range(3))
def test_complete_truth_agrees_with_scikit_learn(seed):
    truth, predicted = np.random.default_rng(seed).random((2, 200, 3)) < 0.3
    scores = score_cells(truth == predicted, np.ones_like(truth))
    assert scores.hamming_loss == pytest.approx(hamming_loss(truth, predicted))
    assert scores.exact_match == pytest.approx(accuracy_score(truth, predicted))


def test_unknown_truth_is_counted_and_never_right():
    right = np.array([[1, 1, 1], [1, 0, 1], [0, 0, 1], [0, 0, 0], [1, 1, 1]], dtype=bool)
    known = np.array([[1, 1, 1], [1, 1, 1], [1, 1, 1], [1, 1, 1], [1, 0, 0]], dtype=bool)
    assert score_cells(right, known) == Scores(6 / 13, 1 / 4, 2 / 4, 13, 2, 4, 1)


def test_no_truth_gives_no_score():
    right = np.ones((2, 2), dtype=bool)
    assert score_cells(right, ~right) == Scores(None, None, None, 0, 4, 0, 2)
