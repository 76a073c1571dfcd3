"""Labels as people write their doubt, coarse labels, and checkboxes."""

import json

import numpy as np
import pandas as pd
import pytest

from flwr_dplmdc import DPLMDCClassifier, load_model
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.tables.reading import read_table, table_from_arrays
from flwr_dplmdc.tables.schema.options import TableOptions
from tests.tables.helpers import agree, candidate_sets, check

TREES = ["ash", "birch", "red oak"]


def site(folder, cells, name="site", **others):
    pd.DataFrame({"x": 0.5, "y": cells, **others}).to_csv(folder / f"{name}.csv", index=False)
    return read_table(folder / f"{name}.csv")


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        *((f"ash{mark}birch", {"ash", "birch"}) for mark in (" or ", " OR ", "/", "; ", ", ", ",")),
        ("Ash, birch, or red oak", set(TREES)),
        ('["ash", "red oak"]', {"ash", "red oak"}),
        ("['ash']", {"ash"}),
        ("{ash,birch}", {"ash", "birch"}),
        (json.dumps({"choices": ["ash", "birch"]}), {"ash", "birch"}),
        ("not ash", {"birch", "red oak"}),
        ("Not Red Oak", {"ash", "birch"}),
        *((blank, None) for blank in ("unknown", "Unknown", "n.d.", "-", "ash?", "ash (?)", "[]")),
    ],
)
@pytest.mark.parametrize("where", ["with the classes", "at a site without them", "in memory"])
def test_doubt_gives_the_candidates_that_were_meant(tmp_path, cell, meant, where):
    tables = [site(tmp_path, TREES), site(tmp_path, [cell] + TREES * ("with the" in where))]
    if where == "in memory":
        tables = [
            table_from_arrays(pd.DataFrame({"x": [0.5] * 4}), pd.Series([cell, *TREES], name="y"))
        ]
    schema = agree(*tables)
    assert sorted(name.lower() for name in schema.labels[0].classes) == TREES
    found = candidate_sets(tables[-1], schema)[0]
    assert (found and {name.lower() for name in found}) == meant


@pytest.mark.parametrize(
    "classes",
    [
        ["spam", "not spam"],
        ["dead", "dependent", "recovered", "not recovered"],
        ["+", "-"],
        ["Hispanic or Latino", "White", "HIV/AIDS"],
        ["yes", "yes, in part", "no"],
        ["[0,10]", "(10,20]"],
        ["ash", "birch", "ash+birch"],
        ["0,5", "1,5"],
    ],
)
def test_classes_that_only_look_like_doubt_stay(tmp_path, classes):
    table = site(tmp_path, classes)
    assert candidate_sets(table, agree(table)) == [{name} for name in classes]


@pytest.mark.parametrize(
    "classes",
    [
        ["ash", "birch", "ash or elm"],
        ["happy", "neutral", "not happy"],
        ["present", "invalid", "pending", "not present"],
        ["1", "5", "1,5"],
    ],
)
def test_a_name_that_may_be_either_stops_with_the_line_that_settles_it(tmp_path, classes):
    table = site(tmp_path, classes)
    (problem,) = check(table).problems
    assert f'classes = ["{classes[-1]}"]' in problem
    schema = agree(table, declared={"columns": {"y": {"classes": classes[-1:]}}})
    assert candidate_sets(table, schema) == [{name} for name in classes]


def test_a_declared_class_is_never_doubt(tmp_path):
    classes = ["ash", "birch", "ash/birch", "unknown", "ash?"]
    table = site(tmp_path, classes)
    schema = agree(table, declared={"columns": {"y": {"classes": classes}}})
    assert candidate_sets(table, schema) == [{name} for name in classes]


def test_true_and_false_are_one_and_zero(tmp_path):
    tables = site(tmp_path, ["TRUE", "False"]), site(tmp_path, [1, 0])
    schema = agree(*tables)
    assert [candidate_sets(table, schema) for table in tables] == [[{"1"}, {"0"}]] * 2

    X = np.random.default_rng(0).normal(size=(120, 1))
    y = np.array([bool(v) if i % 2 else int(v) for i, v in enumerate(X[:, 0] > 0)], object)
    fitted = DPLMDCClassifier(feature_map="linear").fit(X, y, sites=np.arange(120) % 2)
    assert fitted.classes_.tolist() == [0, 1] and fitted.score(X, X[:, 0] > 0) > 0.95


@pytest.mark.parametrize("meant", [["ash", "birch"], "ash|birch"])
def test_an_alias_may_mean_several_classes(tmp_path, meant):
    table = site(tmp_path, [*TREES, "pale", "Pale|red oak", "not pale"])
    schema = agree(table, declared={"columns": {"y": {"aliases": {"pale": meant}}}})
    assert candidate_sets(table, schema)[3:] == [{"ash", "birch"}, set(TREES), {"red oak"}]


def test_a_sites_own_aliases_hold_there_and_in_its_model(tmp_path):
    rng, sites = np.random.default_rng(0), np.array(["cleveland", "hungary"]).repeat(200)
    grade = rng.integers(4, size=400)
    X = pd.DataFrame({"x": grade + rng.normal(size=400) / 8})
    typed = pd.Series(np.where(sites == "hungary", grade > 0, grade), name="y")
    declared = {"sites": {"hungary": {"aliases": {"y": {"1": "1|2|3"}}}}}
    fitted = DPLMDCClassifier(schema=declared, map_size=32).fit(X, typed, sites=sites)
    assert fitted.classes_.tolist() == [0, 1, 2, 3]
    fitted.site_models_["hungary"].save(tmp_path / "own.npz")
    recovered = load_model(tmp_path / "own.npz").recover(X[200:], typed[200:])
    assert np.mean(recovered == grade[200:]) > 0.97
    assert fitted.site_models_["cleveland"].recover(X[200:], typed[200:]).max() == 1
    with pytest.raises(InputError, match='has the site "hungary"'):
        fitted.fit(X, typed, sites=np.where(sites == "hungary", "Hungry", sites))


def test_a_sites_alias_may_mean_one_of_the_columns():
    declared = {
        "columns": {"y": {"aliases": {"pale": ["ash", "birch"], "Yes": "oak"}}},
        "sites": {"north": {"aliases": {"y": {"yes": "pale"}}}},
    }
    aliases = TableOptions(declared=declared).at("north").declaration("y").aliases
    assert aliases == (("pale", "ash|birch"), ("yes", "ash|birch"))


BOXES = {"columns": {"y": {"checkboxes": {"ash": "y___1", "birch": "y___2"}}}}


def test_checkboxes_are_one_label_and_no_features(tmp_path):
    frame = pd.DataFrame(
        {"x": 0.5, "y___1": [1, 0, 1, 0], "y___2": ["Unchecked", "Checked", "x", ""]}
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    table = read_table(tmp_path / "a.csv")
    schema = agree(table, site(tmp_path, ["ash"]), declared=BOXES)
    assert [feature.name for feature in schema.features] == ["x"]
    assert candidate_sets(table, schema) == [{"ash"}, {"birch"}, {"ash", "birch"}, None]
    frame.assign(y___1=2).to_csv(tmp_path / "a.csv", index=False)
    assert (
        'row 2, column "y___1"' in check(read_table(tmp_path / "a.csv"), declared=BOXES).problems[0]
    )


def test_the_estimator_takes_checkboxes():
    X = np.random.default_rng(0).normal(size=(100, 1))
    Y = pd.DataFrame({"y___1": X[:, 0] > 0, "y___2": (X[:, 0] <= 0) | (np.arange(100) % 4 == 0)})
    fitted = DPLMDCClassifier(schema=BOXES, feature_map="linear").fit(X, Y)
    assert np.mean(fitted.recover(X, Y)[:, 0] == np.where(X[:, 0] > 0, "ash", "birch")) > 0.95
