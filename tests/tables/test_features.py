import numpy as np
import pytest

from flwr_dplmdc.tables.encoding import encode_features
from flwr_dplmdc.tables.errors import TableError
from tests.tables.helpers import agree, check, features, table_of

NAN = np.nan


def column(folder, cells, name="x", site="site", delimiter=","):
    n = len(cells)
    return table_of(folder, site, delimiter, **{name: cells, "z": [1] * n, "y": ["u"] * n})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e3", "+2", ".5", "007", " 3 "], [1000, 2, 0.5, 7, 3]),
        (["1", "", "?", "NA", "n/a", "None", "-", "#N/A"], [1, *[NAN] * 7]),
        (["1,234.5", "2,000", "12"], [1234.5, 2000, 12]),
        (["1.234,5", "2.000", "1,250"], [1234.5, 2000, 1.25]),
        (["1\u00a0234,5", "1'000", "０,５"], [1234.5, 1000, 0.5]),
        (["−3", "(4.5)", "6-"], [-3, -4.5, -6]),
        (["12%", "50 %"], [0.12, 0.5]),
        (["$1,200.50", "3 €"], [1200.5, 3]),
        (["TRUE", "no", "Y", "0", ""], [1, 0, 1, 0, NAN]),
        (["1970-01-02", "1970/02/01", "1970-01-01T14:00:00+02:00", ""], [1, 31, 0.5, NAN]),
        (["02/01/1970", "13/01/1970"], [1, 12]),
        (["2/1/1970", "1/13/1970 12:00"], [31, 12.5]),
        (["02.01.1970", "3 Jan 1970", "January 4, 1970"], [1, 2, 3]),
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_numbers_and_dates_as_people_write_them(tmp_path, cells, expected, delimiter):
    table = column(tmp_path, cells, delimiter=delimiter)
    np.testing.assert_allclose(features(table)[:, 0], expected)


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_random_numbers_survive_any_notation(tmp_path, marks):
    rng = np.random.default_rng(1)
    values = (rng.normal(size=300) * 10.0 ** rng.integers(-1, 8, 300)).round(3)
    cells = [f"{value:,.3f}".translate(str.maketrans(",.", marks)) for value in values]
    np.testing.assert_allclose(features(column(tmp_path, cells, delimiter=";"))[:, 0], values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "12,5 m"], 'row 4, column "x": "12,5 m" is not a number'),
        (["1.5", "2", "no"], '"no" is not a number'),
        (["1", "2", "#DIV/0!"], "is not a number"),
        (["1", "inf"], "is infinite"),
        (["1", "1e200"], "larger than"),
        (["950", "1.500"], "decimal mark or a thousands separator"),
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        (["13/02/2024", "03/14/2024"], "day or the month first"),
        (["2024-01-01", "2024-01-02", "2024-02-31"], "is not a date"),
    ],
)
def test_a_doubtful_cell_is_never_guessed(tmp_path, cells, message):
    (problem,) = check(column(tmp_path, cells, delimiter=";")).problems
    assert message in problem


def test_a_bad_cell_at_prediction_is_quoted_only_locally(tmp_path):
    schema = agree(column(tmp_path, [1, 2]))
    with pytest.raises(TableError, match='row 203, column "x": "deep"') as caught:
        encode_features(column(tmp_path, [1] * 201 + ["deep"]), schema)
    assert caught.value.public == 'a cell of column "x" is not a number'
    with pytest.raises(TableError, match='lacks the feature column "x"'):
        encode_features(column(tmp_path, [1], name="w"), schema)


def test_a_new_or_blank_category_is_all_zeros(tmp_path):
    schema = agree(column(tmp_path, ["red", "blue", "a|b"]))
    new = encode_features(column(tmp_path, ["RED", "pink", "", "a|b"]), schema)
    assert new[:, :3].tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 0], [1, 0, 0]]


def test_a_tick_box_keeps_its_information(tmp_path):
    assert features(column(tmp_path, ["Y", "", "Y"]))[:, 0].tolist() == [1, 0, 1]


def test_options_that_are_mostly_numbers_are_categories(tmp_path):
    schema = agree(column(tmp_path, ["1", "2", "3+"] * 3))
    assert schema.features[0].categories == ("1", "2", "3+")


@pytest.mark.parametrize(
    ("name", "cells", "kept"),
    [
        ("ref", [f"S{i}" for i in range(30)], False),
        ("PatientID", list(range(100, 130)), False),
        ("sample no", list(range(100, 130)), False),
        ("seen", [*(f"by the gate at post {i}" for i in range(10)), *["ok"] * 20], False),
        ("seen", ["Mr Hay rang twice", "lives by the mill", *["ask Dr Roe"] * 3], False),
        ("Field notes", ["ask Dr Roe"] * 3 + [""] * 5, False),
        ("note", ["C", "D", "E"] * 3, True),
        ("school", ["some college but no degree", "none at all", "BSc"] * 3, True),
        ("gap", [""] * 30, False),
        ("age", list(range(30)), True),
        ("lipid", list(range(30)), True),
        ("price index", list(range(30)), True),
        ("constant", [5] * 30, True),
    ],
)
def test_identifiers_and_prose_are_left_out_with_a_note(tmp_path, name, cells, kept):
    checked = check(column(tmp_path, cells, name))
    assert (name in [feature.name for feature in checked.schema.features]) == kept
    assert any(f'"{name}" is left out' in note for note in checked.notes) != kept


@pytest.mark.parametrize("name", ["y_recovered", "y_confidence_2"])
def test_recovered_labels_do_not_come_back_as_features(tmp_path, name):
    checked = check(column(tmp_path, [0.5, 1], name))
    assert [feature.name for feature in checked.schema.features] == ["z"]
    assert name in checked.notes[0]


def test_a_declared_type_keeps_a_column_that_looks_like_an_identifier(tmp_path):
    declared = {"columns": {"Store_ID": {"type": "category"}}}
    schema = agree(column(tmp_path, ["007", "7"], "store_id"), declared=declared)
    assert schema.features[0].categories == ("007", "7")


def test_one_small_site_does_not_turn_a_category_into_text(tmp_path):
    small, large = column(tmp_path, list("abcdefgh")), column(tmp_path, list("abcdefgh") * 7)
    assert agree(small, large, min_count=3).features[0].categories == tuple("abcdefgh")


def test_aliases_and_declared_blanks_apply_to_numbers(tmp_path):
    declared = {"blank": [-999], "columns": {"x": {"aliases": {"Trace": 0.01}}}}
    encoded = features(column(tmp_path, ["2", "trace", "-999.0"]), declared=declared)
    np.testing.assert_array_equal(encoded[:, 0], [2, 0.01, NAN])
