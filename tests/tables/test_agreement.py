import json
import subprocess
import sys

import numpy as np
import pytest

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.tables.encoding import encode_features, encode_labels
from flwr_dplmdc.tables.schema.check import check_tables
from flwr_dplmdc.tables.schema.definition import Schema, TableOptions, load_declarations
from flwr_dplmdc.tables.schema.profile import profile_table
from tests.tables.helpers import agree, candidate_sets, check, table_of, write


def test_six_row_sites_that_differ_in_every_way_end_with_one_schema(tmp_path):
    sites = {
        "a": table_of(tmp_path, x=range(6), hue=[*"rrrrgb"], y=[*"uuuuv", ""], z=["p"] * 6),
        "b": table_of(tmp_path, Y=[*"vvvuu", "u|v"], HUE=[*"gggrrb"], X=[""] * 6),
        "c": table_of(tmp_path, x=range(6), hue=[*"rgbrgb"], z=[*"qqqqqp"], extra=range(6)),
        "d": table_of(tmp_path, x=range(6), hue=[""] * 6),
    }
    options = TableOptions(["y", "z"])
    agreement = check_tables(sites, options)
    schema = agreement.schema
    assert [(f.name, f.categories) for f in schema.features] == [
        ("hue", ("b", "g", "r")),
        ("x", ()),
    ]
    assert [label.classes for label in schema.labels] == [("u", "v"), ("p",)]
    assert any('"extra" is not shared' in note for note in agreement.notes)
    assert candidate_sets(sites["a"], schema)[4] == {"v"}  # rare at a, but b announced it
    assert encode_labels(sites["d"], schema).candidates.all()
    assert encode_features(sites["b"], schema).shape == (6, 4)
    assert check_tables(dict(reversed(sites.items())), options).schema == schema
    profile, _ = profile_table(sites["b"], options)
    assert (profile.label("y").exact, profile.label("y").ambiguous) == (5, 1)
    assert profile.label("z").blank == 6


def test_every_disagreement_is_listed_at_once(tmp_path):
    good = table_of(tmp_path, depth=[1.5] * 5, mass=[2] * 5, width=[3] * 5, rock=["u"] * 5)
    bad = table_of(tmp_path, "bad", depth=["12,5 m"] * 4, mass=[1, 2, 3, "x"], rock=["u"] * 4)
    options = TableOptions(["rock", "rocks"], ignore=["nope"], declared={"columns": {"dept": {}}})
    problems = check_tables({"a": good, "b": good, "c": bad}, options).problems
    expected = [
        "has 4 rows",
        'No site has the label column "rocks"',
        'bad.csv, row 2, column "depth": "12,5 m" is not a number, but other sites hold numbers',
        'bad.csv, row 5, column "mass": "x" is not a number',
        '"nope" to ignore',
        'column "dept". Did you mean "depth"?',
    ]
    assert len(problems) == len(expected)
    for problem, text in zip(problems, expected, strict=True):
        assert text in problem


def test_misspelt_columns_are_pointed_out(tmp_path):
    a = table_of(tmp_path, depth=[1, 2], x=[1, 2], rock=["u", "v"])
    b = table_of(tmp_path, depht=[1, 2], x=[1, 2], rocks=["u", "v"])
    checked = check(a, b, labels=["rock"])
    assert 'Is "depht" the same column?' in checked.problems[0]
    assert 'If "rocks" is that column' in checked.notes[0]


def test_spreadsheet_serial_numbers_are_blamed_and_not_the_dates(tmp_path):
    serial = table_of(tmp_path, day=[45360], y=["u"])
    (problem,) = check(serial, table_of(tmp_path, day=["2024-03-09"], y=["u"])).problems
    assert '"45360" is not a date' in problem


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([""] * 6, "blank at every site"),
        ([*"uuvvww"], "Declare its classes"),
        ([f"c{i}" for i in range(1001)], "more than 1,000 classes"),
    ],
)
def test_a_label_column_that_cannot_be_learnt_is_refused(tmp_path, cells, message):
    table = table_of(tmp_path, x=[1] * len(cells), y=cells)
    assert message in check(table, min_count=3).problems[0]


def test_no_rare_string_identifier_or_number_leaves_a_site(tmp_path):
    n = 30
    table = table_of(
        tmp_path,
        depth=[987654.25, -876543.75, *range(n - 2)],
        mass=["SECRET kg", *range(n - 1)],
        hue=["SECRET", "secret", *["red"] * (n - 2)],
        patient_id=[f"SECRET{i % 3}" for i in range(n)],
        email=["SECRET@example.org"] * n,
        ref=[f"SECRET{i}" for i in range(n - 3)] + ["SECRET"] * 3,
        seen=[f"SECRET by the gate {i}" for i in range(10)] + ["SECRET all well"] * 20,
        day=["1987-06-05"] * n,
        skip=["SECRET"] * n,
        y=["u|SECRET", "SECRET", *["u"] * (n - 2)],
    )
    options = TableOptions(["y"], ignore=["skip"])
    profile, values = profile_table(table, options)
    announced = values.announcements(table.names, passed=(), is_alone=True)
    assert "is not a number" in profile.to_json()
    sent = profile.to_json() + " ".join(announced)
    assert '"red"' in sent
    for marker in ("secret", "98765", "87654", "1987", str(tmp_path).lower()):
        assert marker not in sent.lower()


def test_candidates_count_towards_announcing_and_declared_classes_need_no_rows(tmp_path):
    table = table_of(tmp_path, x=range(5), y=["u|v", "u|v", "v", "w", "w"])
    other = table_of(tmp_path, "other", x=range(5), y=["v", "", "", "", ""])
    assert agree(table, other, min_count=3).labels[0].classes == ("v",)
    declared = {"columns": {"y": {"classes": ["W", "t"]}}}
    assert agree(table, other, min_count=3, declared=declared).labels[0].classes == ("W", "t", "v")


def test_control_codes_in_names_do_not_reach_the_terminal(tmp_path):
    (problem,) = check(table_of(tmp_path, x=[1, 2, "\x1b[2Jboo"], y=["u"] * 3)).problems
    assert "\x1b" not in problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("columns = [", "not TOML"),
        ("colums = {}", 'has "colums"'),
        ("separator = ''", "separator"),
        ("[columns.y]\ntype = 'text'", 'type of column "y"'),
        ("[columns.y]\nclasses = [1, '1']", "twice"),
        ("[columns.y]\nclasses = 'a'", "must be a list"),
        ("[columns.y]\ntype = 'number'\nclasses = ['a']", "no classes"),
        ("[columns.y]\naliases = ['a']", "aliases"),
    ],
)
def test_a_wrong_schema_file_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"schema\.toml.*{message}"):
        load_declarations(write(tmp_path, text, "schema.toml"))


@pytest.mark.parametrize("classes", [["u", "u"], [["u"]], [], "uv", [None]])
def test_a_schema_with_nonsense_for_classes_is_refused(tmp_path, classes):
    data = json.loads(agree(table_of(tmp_path, x=np.ones(2), y=["u", "v"])).to_json())
    data["labels"][0]["classes"] = classes
    with pytest.raises(InputError):
        Schema.from_json(json.dumps(data))


def test_the_servers_half_imports_no_pandas():
    code = "import sys, flwr_dplmdc.tables.schema.agreement; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
