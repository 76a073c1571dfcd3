"""Which classes and categories are named, in a study's vote and in the check alike."""

import numpy as np
import pandas as pd
import pytest

from flwr_dplmdc.errors import DPLMDCError, StudyError
from flwr_dplmdc.federation import multiset
from flwr_dplmdc.tables.reading import read_table
from flwr_dplmdc.tables.schema.check import check_tables
from flwr_dplmdc.tables.schema.definition import with_codes
from flwr_dplmdc.tables.schema.options import TableOptions
from tests.federation.studies import Study, config_of
from tests.federation.test_privacy import Wiretap

OPTIONS = TableOptions(["y"])
QUICK = {"max_rounds": 1, "method_settings": {"feature_map": "linear"}, "options": OPTIONS}


def frame(n_rows, **columns):
    rng = np.random.default_rng(n_rows)
    return pd.DataFrame(
        {"x": rng.normal(size=n_rows), "y": np.resize(["a", "b"], n_rows), **columns}
    )


def named(tmp_path, frames, intercept=None):
    """Return each column's names, which the study and the check must agree on."""
    study = Study(
        tmp_path,
        "likelihood",
        {f"s{i:02}": own.assign(x=own["x"] + i) for i, own in enumerate(frames)},
    )
    result = study.run(intercept, **QUICK)
    schema = result.model.schema
    checked = check_tables({site: read_table(study.file(site)) for site in study.nodes}, OPTIONS)
    assert with_codes(checked.schema.features) == schema.features
    assert checked.schema.labels == schema.labels
    names = {f.name: f.categories for f in schema.features} | {"y": schema.labels[0].classes}
    return names | {"notes": " ".join(result.summary.notes)}


@pytest.mark.parametrize("n_sites", [2, 3, 5])
@pytest.mark.parametrize(("n_people", "n_visits"), [(50, 4), (6, 30)])
def test_values_of_one_person_or_household_never_leave(tmp_path, n_sites, n_people, n_visits):
    def site(k):
        person = np.arange(n_people * n_visits) // n_visits + 100 * k
        columns = {
            "姓名": [f"王小明{i}" for i in person],
            "Anschrift": [f"Ulmenweg {i // 2}" for i in person],
            "col7": [f"Jane Doe{i}" for i in person],
            "ward": np.resize(["east", "west", "north"], len(person)),
        }
        return frame(len(person), **columns)

    wiretap = Wiretap()
    names = named(tmp_path, map(site, range(n_sites)), wiretap)

    assert names.keys() == {"x", "ward", "y", "notes"}
    assert names["ward"] == ("east", "north", "west")
    assert not any(map(wiretap.holds_text, ["Ulmenweg", "Jane Doe", "王小明", "\\u738b"]))


@pytest.mark.parametrize(
    "identifier",
    [
        lambda i: {"patient_id": f"P{i}"},
        lambda i: {"tél": f"(202) 555-01{i:02}"},
        lambda i: {"почта": f"p{i}@example.org"},
    ],
)
def test_people_are_counted_and_not_their_visits_to_several_sites(tmp_path, identifier):
    rows = [identifier(i) | {"col7": f"Jane Doe{i}", "blood": "AB"[i % 2]} for i in range(30)] * 6
    people = pd.DataFrame(rows)

    names = named(tmp_path, [frame(len(people), **people)] * 3)

    assert names.keys() == {"x", "blood", "y", "notes"}


def test_a_class_with_one_row_at_each_of_twenty_sites_is_learnt(tmp_path):
    frames = [frame(6, y=["rare", "a", "b", "a", "b", f"typo{k}"]) for k in range(20)]
    assert named(tmp_path, frames)["y"] == ("a", "b", "rare")


@pytest.mark.parametrize("n_sites", [2, 3, 5])
def test_two_sites_with_one_table_find_out_without_showing_it(tmp_path, n_sites):
    frames = {f"s{i}": frame(20 + max(i, 1)) for i in range(n_sites)}
    with pytest.raises(StudyError) as refusal:
        Study(tmp_path, "likelihood", frames).run(**QUICK)
    named_sites = [line.split()[1] for line in str(refusal.value).splitlines()]
    assert named_sites == ["'s0'", "'s1'"] and "same table" in str(refusal.value)


def test_a_class_of_one_site_is_named_only_if_many_rows_hold_it(tmp_path):
    own = frame(30, y=["many"] * 9 + ["few"] * 8 + ["a"] * 13)
    names = named(tmp_path, [own, frame(10), frame(10)])
    assert names["y"] == ("a", "b", "many")
    assert "too rare to leave its site is in 8 cells" in names["notes"]


def test_a_category_of_one_site_is_named_beside_a_few_shared_ones(tmp_path):
    own = frame(40, hue=["red", "blue", "teal", "teal"] * 9 + ["pink"] * 4)
    others = [frame(10, hue=["red", "blue"] * 5)] * 2
    own.loc[:3, "hue"], others[0].loc[0, "hue"] = "grey", "grey"
    assert named(tmp_path, [own, *others])["hue"] == ("blue", "grey", "red", "teal")


def test_many_shared_categories_are_all_named_though_they_overflow_the_first_table(tmp_path):
    levels, asked = [f"diagnosis of the kind number {i}" for i in range(500)], []

    def note(message, context, deliver):
        asked.append(config_of(message).get("task"))
        return deliver(message, context)

    names = named(tmp_path, [frame(2500, code=levels * 5)] * 3, note)

    assert set(names["code"]) == set(levels)
    assert asked.count("vote") == asked.count("announce") == 6


def test_sites_that_spell_their_classes_differently_stop_the_study(tmp_path):
    frames = [frame(10, y=["yes", "no"] * 5)] * 2 + [frame(10, y=[1, 0] * 5)] * 2
    with pytest.raises(StudyError, match=r"'s02' .* column \"y\" has no class in common"):
        named(tmp_path, frames)


def test_a_site_without_labels_names_only_columns_that_the_others_have(tmp_path):
    wiretap, unlabelled = Wiretap(), frame(10, **{"Ada Lovelace": 1.5}).drop(columns="y")
    names = named(tmp_path, [frame(10), frame(12), unlabelled], wiretap)
    assert "it has 1 column that no site with labels has" in names["notes"]
    assert not wiretap.holds_text("Lovelace")


@pytest.mark.parametrize("label", ["y", "cold"])
@pytest.mark.parametrize("second", ["1950-01-0{}", "Town{}"])
@pytest.mark.parametrize("n_headerless", [1, 2])
def test_a_headerless_files_first_row_never_leaves(tmp_path, label, second, n_headerless):
    study, wiretap = Study(tmp_path, frames={"east": frame(10), "west": frame(10)}), Wiretap()
    first = "cold" if label == "cold" else "measles"
    ills = [first, "flu", "cold", "flu", "cold", "flu"]
    towns = [second.format(1 if label == "cold" and "T" in second else i + 1) for i in range(6)]
    for site in ["east", "west"][:n_headerless]:
        study.file(site).write_text(
            "".join(f"Person {i}x,{towns[i]},{ills[i]}\n" for i in range(6))
        )

    with pytest.raises(DPLMDCError) as failure:
        study.run(wiretap, options=TableOptions([label]))

    wiretap.texts.add(str(failure.value))
    assert not any(map(wiretap.holds_text, ["Person 0x", towns[0], "measles"]))


@pytest.mark.parametrize("seed", range(20))
def test_a_sum_of_tables_gives_back_every_text_with_its_holders_and_weight(seed):
    rng = np.random.default_rng(seed)
    texts = list({"".join(rng.choice(list("aé王 "), rng.integers(1, 40))) for _ in range(80)})
    sites = [{t: int(rng.integers(2**20)) for t in texts if rng.random() < 0.3} for _ in range(9)]

    found = multiset.decode(sum(multiset.encode(own, 128) for own in sites).astype(float))

    weights = {text: [own[text] for own in sites if text in own] for text in texts}
    assert found == {text: (len(each), sum(each)) for text, each in weights.items() if each}


def test_a_table_that_is_too_full_gives_nothing_rather_than_a_part():
    assert multiset.decode(multiset.encode({str(i): 1 for i in range(600)}, 128)) is None
