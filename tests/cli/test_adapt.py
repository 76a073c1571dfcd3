"""Sites that differ, on the command line."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from flwr_dplmdc import load_model

FIT = ("--labels", "ill", "--set", "map_size=32", "--out", "out")


def write_site(name, seed, n_rows=300, own_effect=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 20)).round(3)).add_prefix("f")
    marker = rng.normal(size=n_rows).round(3)
    ill = frame.sum(axis=1) * 0.7 + own_effect * marker + rng.logistic(size=n_rows) / 2 > 0
    frame = frame.assign(who=np.arange(n_rows) // 2, ill=np.where(ill, "yes", "no"))
    frame.assign(**{"marker": marker} if own_effect else {}).to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


def test_fit_tells_each_site_whether_joining_helped_and_the_server_nothing(dplmdc):
    files = [write_site("big", 0, 900), write_site("small", 1, 60), write_site("odd", 2, 300, 6)]
    outcome = dplmdc("fit", *files, "--group", "who", *FIT)
    lines = {line.split()[0]: line for line in outcome.out.splitlines() if " ill " in line}
    assert lines["small"].endswith("helped") and not lines["odd"].endswith("hurt")
    big = load_model("out/sites/big.npz").beside("alone")["ill"]
    assert big.exact_accuracy > big.exact_accuracy_floor - 0.02
    assert f"{big.exact_accuracy:.1%}  {big.exact_accuracy_floor:.1%}" in lines["big"]
    assert '"marker" is not shared: it is only at site "odd"' in outcome.err
    assert load_model("out/sites/small.npz").beside("alone")["ill"].groups == 30
    assert not load_model("out/model.npz").beside("alone")
    assert "alone" not in Path("out/summary.json").read_text()

    answers = dplmdc("predict", "out/sites/odd.npz", "big.csv")
    assert (
        len(answers.rows()) == 901
        and 'lacks "marker", which the model reads as blank' in answers.err
    )


def test_adapt_writes_a_new_model_that_uses_the_files_own_column(dplmdc):
    dplmdc("fit", write_site("a", 0), write_site("b", 1), "--group", "who", *FIT)
    outcome = dplmdc(
        "adapt", "out/model.npz", write_site("new", 2, own_effect=6), "--out", "new.npz"
    )
    assert "helped" in outcome.out and "own columns: marker" in outcome.out
    test = pd.read_csv(write_site("test", 3, own_effect=6))
    before, after = (load_model(name).predict(test)[:, 0] for name in ("out/model.npz", "new.npz"))
    assert np.mean(after == test.ill) > 0.88 > 0.72 > np.mean(before == test.ill)

    assert dplmdc("adapt", "out/model.npz", "new.csv", "--out", "new.npz").refused("new.npz")
    again = ("adapt", "out/model.npz", "new.csv", "--out", "other.npz")
    assert dplmdc(*again, "--group", "whom").refused('no column "whom"')
    assert "own columns" not in dplmdc(*again, "--ignore", "marker").out


def test_one_file_given_twice_is_refused(dplmdc):
    shutil.copy(write_site("a", 0), "copy.csv")
    for command in (("check", "--labels", "ill"), ("fit", *FIT)):
        assert dplmdc(*command, "a.csv", "copy.csv").refused("a.csv", "copy.csv", "same table")
