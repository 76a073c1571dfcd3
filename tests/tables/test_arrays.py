import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from flwr_dplmdc.tables.encoding import encode_features, encode_labels
from flwr_dplmdc.tables.errors import TableError
from flwr_dplmdc.tables.reading import is_single_output, table_from_arrays
from tests.tables.helpers import agree, candidate_sets

X = np.arange(8.0).reshape(4, 2)


def fitted(X, Y):
    table = table_from_arrays(X, Y)
    return table, agree(table, labels=())


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (np.array([10, 2, -1, 2]), (-1, 2, 10)),
        (np.array([1.0, np.nan, 0.0, 1.0]), (0.0, 1.0)),
        (np.array([True, False, True, True]), (False, True)),
        (np.array(["b", "B", "NA", "None"]), ("B", "NA", "None", "b")),
        (np.array([b"u", b"v", b"u", b"v"]), ("u", "v")),
        (np.array([2, 1, None, 2], object), (1, 2)),
        ([1, "1|10", None, 2], (1, 2, 10)),
        (pd.array([1, None, 2, 2], "Int64"), (1, 2)),
        (pd.Series(["v", "u", None, "u"], dtype="category"), ("u", "v")),
        (["1", "2", "1", "007"], ("007", "1", "2")),
        (["1.0", "2.0", "1.0", "2.0"], ("1.0", "2.0")),
    ],
)
def test_classes_keep_their_values_and_types(y, classes):
    found = fitted(X, y)[1].labels[0].classes
    assert found == classes
    assert list(map(type, found)) == list(map(type, classes))


def test_a_cell_may_be_any_collection_of_classes():
    y = [{"a", "b"}, ["b", None], np.array(["c", "a"]), ()]
    assert is_single_output(y)
    assert candidate_sets(*fitted(X, y)) == [{"a", "b"}, {"b"}, {"a", "c"}, None]
    pairs = [[["a", "b"], ["c", "d"]]] * 4
    assert not is_single_output(pairs)
    assert fitted(X, pairs)[1].class_counts == (2, 2)


def test_a_numeric_array_keeps_every_column_in_order_and_is_not_copied():
    wide = np.arange(30.0)[:, None] + np.arange(12)
    wide[:5, 3] = np.nan
    encoded = encode_features(*fitted(wide, np.arange(30) % 2))
    np.testing.assert_array_equal(encoded, wide)
    assert np.shares_memory(encoded, wide)


def test_lists_and_object_arrays_may_mix_numbers_and_categories():
    rows = [[1, "red"], [None, "blue"], [2.5, None], [4, "red"]]
    expected = [[1, 0, 1], [np.nan, 1, 0], [2.5, 0, 0], [4, 0, 1]]
    for given in (rows, np.array(rows, object)):
        np.testing.assert_array_equal(encode_features(*fitted(given, [0, 1, 0, 1])), expected)


def test_frames_are_matched_by_name_and_arrays_by_position():
    frame = pd.DataFrame({"b": X[:, 0], "row_id": range(4), "a": X[:, 1]}, index=[3, 2, 1, 0])
    table, schema = fitted(frame, pd.DataFrame({"u": [0, 0, 0, 1], "v": [*"pqpq"]}))
    assert candidate_sets(table, schema) == [{0}, {0}, {0}, {1}]
    for given in (frame, frame[["a", "b"]], frame.to_numpy(), X):
        assert encode_features(table_from_arrays(given), schema).tolist() == X[:, ::-1].tolist()
    unnamed = table_from_arrays(frame, [[0, "p"], [0, "q"], [0, "p"], [1, "q"]])
    assert (encode_labels(unnamed, schema).named == encode_labels(table, schema).named).all()
    with pytest.raises(TableError, match="X has 1 features"):
        encode_features(table_from_arrays(X[:, :1]), schema)
    with pytest.raises(TableError, match="label columns are"):
        encode_labels(table_from_arrays(frame, [0, 0, 0, 1]), schema)


def test_dates_and_durations_are_days():
    days = pd.to_timedelta([1, 2, None, 4], "D")
    frame = pd.DataFrame({"at": pd.Timestamp(0) + days, "for": days})
    expected = [[1, 1], [2, 2], [np.nan, np.nan], [4, 4]]
    np.testing.assert_array_equal(encode_features(*fitted(frame, [0, 1, 0, 1])), expected)


def test_the_users_frames_are_not_changed():
    frame = pd.DataFrame({0: [1, 2, 3, 4], 1: [1.5, None, 2, 3]}, dtype=object)
    before = frame.copy()
    encode_features(*fitted(frame, [0, 1, 0, 1]))
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        (sparse.csr_array(X), None, "Sparse"),
        (X + 1j, None, "Complex data not supported"),
        (X * [1, np.inf], None, "infinity"),
        (X[:0], None, r"0 sample\(s\)"),
        (X[:, :0], None, r"0 feature\(s\) \(shape=\(4, 0\)\) while a minimum of 1 is required"),
        (X[0], None, "Reshape your data"),
        ([[1, 2], [3]], None, "differ in length"),
        (X, [0, 1], "inconsistent numbers of samples"),
        (X, [0.5, 1, 1, 1], "Unknown label type.*continuous"),
        (X, [np.inf, 1, 1, 1], "infinity"),
        (pd.DataFrame(X, columns=["a", "y"]), pd.Series([0] * 4, name="y"), "drop it from X"),
    ],
)
def test_bad_input_gets_scikit_learns_words(X, Y, message):
    with pytest.raises(ValueError, match=message):
        table_from_arrays(X, Y)
