import csv
import json
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from flwr_dplmdc.model import streaming
from tests.model.rocks import rock_model

PREDICT = ("predict", "rocks.npz", "rows.csv")
RECOVER = ("recover", "rocks.npz", "rows.csv")
EVALUATE = ("evaluate", "rocks.npz", "rows.csv")


def test_predict_writes_plain_csv(dplmdc):
    outcome = dplmdc(*PREDICT, rows="id,depth\n1,-2\n2,1\n")
    assert (outcome.code, outcome.out, outcome.err) == (0, "rock,sign\nbasalt,-1\nslate,+1\n", "")


def test_skipping_an_empty_row_is_told_since_it_shifts_the_answers(dplmdc):
    outcome = dplmdc(*PREDICT, rows="id,depth\n1,-2\n,\n2,1\n")
    assert len(outcome.rows()) == 3 and "empty rows get no answer" in outcome.err
    assert not dplmdc(*PREDICT, rows="Title\n\nid,depth\n1,-2\n2,1\n\n").err


def test_predict_keeps_the_id_as_typed_and_adds_probabilities(dplmdc):
    header, row = dplmdc(*PREDICT, "--id", "ID", "--probabilities", rows="id,depth\n007,1\n").rows()
    assert header[:4] == ["id", "rock", "sign", "P(rock=basalt)"] and header[-1] == "P(sign=-1)"
    assert row[:3] == ["007", "slate", "+1"]
    expected = [*softmax([-1, 0, 1]), *softmax([1, 0])]
    np.testing.assert_allclose(np.array(row[3:], float), expected, atol=1e-6)


def test_chunks_make_one_table_in_order(dplmdc, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_CELLS", 1)
    depth = np.random.default_rng(0).normal(size=5000)
    pd.DataFrame({"id": range(5000), "depth": depth}).to_csv("rows.csv", index=False)
    expected = [[str(i), "slate" if d > 0 else "basalt"] for i, d in enumerate(depth)]
    assert [row[:2] for row in dplmdc(*PREDICT, "--id", "id").rows()[1:]] == expected
    assert [[row[0], row[2]] for row in dplmdc(*RECOVER).rows()[1:]] == expected


def test_recover_gives_the_table_back_with_answers_beside_the_labels(dplmdc):
    rows = "Rock,id,depth\nbasalt,007,1.0\ngranite | basalt,8,1\n?,9,-1\nslate|chalk,10,1\n"
    outcome = dplmdc(*RECOVER, rows=rows)
    assert outcome.out.splitlines() == [
        "Rock,rock_recovered,rock_confidence,id,depth,sign_recovered,sign_confidence",
        f"basalt,basalt,1,007,1.0,+1,{expit(1):.4f}",
        f"granite | basalt,granite,{expit(1):.4f},8,1,+1,{expit(1):.4f}",
        f"?,basalt,{softmax([1, 0, -1])[0]:.4f},9,-1,-1,{expit(1):.4f}",
        f"slate|chalk,slate|chalk,,10,1,+1,{expit(1):.4f}",
    ]
    assert "1 ambiguous and 5 blank label cells, and kept 1 exact" in outcome.err
    assert "1 cell named a class that the model does not know" in outcome.err


def test_recover_keeps_semicolons_and_decimal_commas(dplmdc):
    outcome = dplmdc(*RECOVER, rows="depth;rock\n1,000;granite|basalt\n")
    assert outcome.rows(";")[1][:4] == ["1,000", "granite|basalt", "granite", "0,7311"]


def test_recover_replaces_none_of_the_users_columns(dplmdc):
    header, row = dplmdc(*RECOVER, rows="depth,rock_recovered\n1,mine\n").rows()
    assert dict(zip(header, row, strict=True)).items() >= {
        ("rock_recovered", "mine"),
        ("rock_recovered_2", "slate"),
    }


def test_recover_writes_typed_cells_as_they_were(dplmdc):
    frame = pd.DataFrame(
        {"n": pd.array([2**60 + 1, None]), "ok": [True, False], "depth": [-0.1, 2]}
    )
    frame.to_parquet("rows.parquet")
    rows = dplmdc("recover", "rocks.npz", "rows.parquet").rows()
    assert [row[:3] for row in rows[1:]] == [[str(2**60 + 1), "True", "-0.1"], ["", "False", "2.0"]]


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", "-2+3", "+cmd"])
def test_formulas_stay_text_and_are_read_back(dplmdc, name):
    rock_model(rocks=(name, "granite", "slate"), names=(name, "sign")).save("rocks.npz")
    header, row = dplmdc(*PREDICT, rows="depth\n-1\n").rows()
    assert (header, row) == ([f"'{name}", "sign"], [f"'{name}", "-1"])
    outcome = dplmdc(*EVALUATE, "--json", rows=f"depth,{','.join(header)}\n-1,{','.join(row)}\n")
    assert json.loads(outcome.out)["columns"][name]["accuracy"] == 1


def test_a_guarded_cell_gains_no_second_apostrophe(dplmdc):
    once = dplmdc(*RECOVER, rows="note,depth\n=1+1,1\n")
    assert once.rows()[1][0] == dplmdc(*RECOVER, rows=once.out).rows()[1][0] == "'=1+1"


@pytest.mark.parametrize(
    "cell", ["-1", "+1", "-1|+1", "-1.5e-3", "-", 'a,"b"', "two\nlines", "<script>", "Zoë 企鹅"]
)
def test_other_cells_come_back_unchanged(dplmdc, cell):
    with Path("rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["note", "depth"], [cell, 1.5]])
    assert dplmdc(*RECOVER).rows()[1][0] == cell


def test_evaluate_scores_exact_cells_and_counts_the_rest(dplmdc):
    rows = (
        "depth,rock,sign\n1,slate,+1\n1,slate,-1\n-1,chalk,+1\n"
        "1,,+1\n1,slate|chalk,+1\n-1,granite|slate,\n"
    )
    scores = json.loads(dplmdc(*EVALUATE, "--json", rows=rows).out)
    assert scores["columns"]["rock"] == {
        "exact_cells": 3,
        "accuracy": 2 / 3,
        "floor": 2 / 3,
        "ambiguous_cells": 2,
        "among_candidates": 1 / 2,
        "blank_cells": 1,
        "unknown_class_cells": 2,
        "balanced_accuracy": 1 / 2,
        "log_loss": ANY,
        "recall": {"slate": 1, "(unknown class)": 0},
        "confusion": {"slate": {"slate": 2}, "(unknown class)": {"basalt": 1}},
    }
    names = ("rows", "hamming_loss", "exact_match", "sub_exact_match", "unscored_cells")
    assert [scores[name] for name in names] == [6, 3 / 8, 1 / 3, 2 / 3, 4]
    assert "Hamming loss     0.375  8 exact cells; 4 left out" in dplmdc(*EVALUATE).out


def test_names_stay_text_in_the_terminal(dplmdc):
    rock_model(names=("[red]rock[/red]", "\x1b]0;title\x07")).save("rocks.npz")
    out = dplmdc(*EVALUATE, rows="depth,[red]rock[/red]\n1,slate\n").out
    assert "[red]rock[/red]" in out and r"\x1b]0;title\x07" in out
    assert dplmdc("predict", "rocks.npz", "\x1b[2J.csv").refused(r"\x1b[2J.csv")


@pytest.mark.parametrize(
    ("arguments", "rows", "phrases"),
    [
        (("predict", "rows.csv", "rocks.npz"), "depth\n1\n", ["rows.csv is not a model"]),
        (("predict", "rocks.npz", "absent.csv"), "", ["absent.csv"]),
        (PREDICT, "width\n1\n", ["rows.csv", '"depth"']),
        (PREDICT, "depth\n1\ndeep\n", ["row 3", '"deep"']),
        ((*PREDICT, "--id", "key"), "depth\n1\n", ['no id column "key"']),
        ((*PREDICT, "--id", "rock"), "depth,rock\n1,slate\n", ["is a label column"]),
        ((*PREDICT, "--out", "a.xlsx"), "depth\n1\n", ["CSV"]),
        ((*RECOVER, "--out", "rows.csv"), "depth\n1\n", ["already exists"]),
        ((*RECOVER, "--out", "rows.csv/a.csv"), "depth\n1\n", ["not a folder"]),
        ((*RECOVER, "--out", "a.csv"), "depth\n1\ndeep\n", ["row 3"]),
        (EVALUATE, "depth\n1\n", ["no labels", "rock, sign"]),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(dplmdc, arguments, rows, phrases):
    outcome = dplmdc(*arguments, rows=rows)
    assert outcome.refused(*phrases) and not outcome.out
    assert sorted(path.name for path in Path().iterdir()) == ["rocks.npz", "rows.csv"]
    assert Path("rows.csv").read_text() == rows


def test_out_holds_what_stdout_would(dplmdc):
    assert dplmdc(*PREDICT, "--out", "a.csv", rows="depth\n1\n").out == ""
    assert Path("a.csv").read_text() == dplmdc(*PREDICT).out
