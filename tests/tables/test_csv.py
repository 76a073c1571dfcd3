import gzip

import numpy as np
import pytest

from flwr_dplmdc.tables import reading
from flwr_dplmdc.tables.encoding import encode_features
from flwr_dplmdc.tables.errors import TableError
from flwr_dplmdc.tables.formats import delimited
from flwr_dplmdc.tables.formats.charset import encoding_of
from flwr_dplmdc.tables.reading import read_chunks, read_table, split_sites
from tests.tables.helpers import agree, candidate_sets, check, write

HEADER = "depth,colour,y\n"
BODY = "1.5,red,grès\n-2250.25,blue,tuff|grès\n,red,\n4,blue,tuff\n"
CLEAN = HEADER + BODY
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows-1252": ("Relevé\n" + CLEAN).encode("cp1252"),
    "Unicode text": ("Relevé\n" + CLEAN).replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "trailing blank left off": CLEAN.replace(",red,\n", ",red\n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("-2250.25", '"-2,250.25"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "\ufeffRelevé, north\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-05\nRows,4\n\n" + CLEAN,
    "export details as wide as the table": "Site,north,A\nRows,4,4\n\n" + CLEAN,
    "group names": "measured,measured,judged\n" + CLEAN,
    "row of dashes": HEADER + "-,,-\n" + BODY,
    "totals": CLEAN + "-2244.75,Total,\n",
    "footnotes": CLEAN + "\nSource: survey\n(4 rows)\n",
    "totals and a padded footnote": CLEAN + "-2244.75,Total,\nExported by Zoë,,\n",
    "empty rows": HEADER + "\n" + BODY.replace("\n", "\n,,\n   \n\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "index column": "," + HEADER + "".join(f"{i},{r}\n" for i, r in enumerate(BODY.split())),
    "spaces": CLEAN.replace(",", " , ").replace("|", " | "),
    "space before quotes": CLEAN.replace(",red", ', "red"').replace(",colour", ', "colour"'),
    "header case": HEADER.upper() + BODY,
    "class case": CLEAN.replace("tuff|grès", "GRÈS|Tuff"),
    "decomposed accents": CLEAN.replace("è", "e\u0300", 1),
    "question marks": CLEAN.replace(",red,\n", "?,red,?\n"),
    "NA": CLEAN.replace(",red,\n", "NA,red,NA\n"),
    "column order": "".join(",".join(r.split(",")[::-1]) + "\n" for r in CLEAN.split()),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, way):
    table = read_table(write(tmp_path, SAVED_AS[way]))
    schema = agree(table)
    expected = [[0, 1, 1.5], [1, 0, -2250.25], [0, 1, np.nan], [1, 0, 4]]
    np.testing.assert_array_equal(encode_features(table, schema), expected)
    assert candidate_sets(table, schema) == [{"grès"}, {"grès", "tuff"}, None, {"tuff"}]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("n_plain", range(40, 46))
def test_the_first_accent_may_lie_anywhere(tmp_path, monkeypatch, encoding, n_plain):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    cells = ["a" * n_plain, *["b"] * 18, "é€é", "grès"]
    text = "x,y\n" + "".join(f"1,{cell}\n" for cell in cells)
    table = read_table(write(tmp_path, text.encode(encoding)))
    assert table.frame["y"].tolist() == cells
    assert any("read as cp1252" in note for note in table.notes) == (encoding == "cp1252")


def test_valid_utf8_is_never_taken_for_anything_else():
    rng = np.random.default_rng(0)
    for _ in range(300):
        text = "".join(map(chr, rng.integers(1, rng.choice([0x100, 0x500, 0xD000]), 12)))
        assert encoding_of(f"{text} charset=cp1252".encode()) == "utf-8"


def test_rows_that_end_early_keep_their_places(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    is_full = np.r_[True, False, rng.random(300) < 0.5, [False] * 100]
    lines = [f'{i},"a,{i}"' + ",u" * int(full) for i, full in enumerate(is_full, start=2)]
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    table = read_table(write(tmp_path, "\n".join(["at,b,y", *lines])))
    assert table.frame["b"].tolist() == [f"a,{row}" for row in table.row_numbers]
    assert table.frame["y"].notna().tolist() == is_full.tolist()
    assert table.notes[0].startswith("row 3 is the first with fewer fields")


def test_the_whole_file_shows_its_parts_which_is_the_month(tmp_path, monkeypatch):
    path = write(tmp_path, "day,y\n" + "02/01/1970,u\n" * 200 + "13/01/1970,v\n")
    whole = read_table(path)
    schema = agree(whole)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 400)
    for parts in (list(read_chunks(path, schema)), split_sites(whole, "y").values()):
        assert len(parts) > 1
        days = np.vstack([encode_features(part, schema) for part in parts])
        assert days.ravel().tolist() == [1] * 200 + [12]

    write(tmp_path, "day,y\n" + "13/01/1970,u\n" * 200 + "01/13/1970,v\n")
    with pytest.raises(TableError, match="day or the month first"):
        encode_features(list(read_chunks(path, schema))[-1].take([-1]), schema)


def test_a_compressed_file_is_read(tmp_path):
    table = read_table(write(tmp_path, gzip.compress(CLEAN.encode()), "site.csv.gz"))
    assert table.frame["colour"].tolist() == ["red", "blue", "red", "blue"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        ("\n \n", "is empty"),
        (HEADER, "no rows"),
        (b"PK\x03\x04\x81\x8d", "is not text"),
        (CLEAN + "5;red;tuff\n", 'row 6: "5;red;tuff" has 1 field'),
        ("depth, m,colour,y\n" + BODY, "row 2: .* has 3 fields"),
        (CLEAN + '5,"red\n' + BODY, "row 6: .* has 2 fields"),
        (CLEAN + "5,5,red,tuff\n", "row 6.* has 4 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "row 2 has 3 fields"),
        (HEADER + '1,red,"tuff\n' + BODY, "row 2: a quote is never closed"),
        (HEADER + '1,red,"tuff\n' + BODY.rstrip(), "row 2: a quote is never closed"),
        ("a,a,y\nred,p,u\nblue,q,v\n", "more than one column named"),
        ("a,b,b \n1,2,3\n", "more than one column named"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, message):
    with pytest.raises(TableError, match=message) as caught:
        read_table(write(tmp_path, content))
    assert str(tmp_path) in str(caught.value)
    assert str(tmp_path) not in caught.value.public
    assert "red" not in caught.value.public


def test_missing_files_and_folders_are_named(tmp_path):
    with pytest.raises(TableError, match=r"absent\.csv: no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(TableError, match="is a folder"):
        read_table(tmp_path)


def test_a_file_past_the_limit_is_refused_whole_but_streams(tmp_path, monkeypatch):
    path = write(tmp_path, CLEAN)
    schema = agree(read_table(path))
    monkeypatch.setattr(reading, "MAX_STREAMED_BYTES", 10)
    with pytest.raises(TableError, match="limit"):
        read_table(path)
    assert sum(map(len, read_chunks(path, schema))) == 4


def test_a_remark_may_hold_line_breaks_and_commas(tmp_path):
    table = read_table(write(tmp_path, 'a,y,remark\n1,u,"seen\nat 1, Main St, Ely"\n2,v,\n'))
    assert table.frame["remark"][0] == "seen\nat 1, Main St, Ely"


@pytest.mark.parametrize(
    ("first", "last", "n_rows"),
    [("S1", "Source: survey, 2024", 1), ("S1", "S2,5", 2), ("by the mill", "at the gate,5", 2)],
)
def test_a_footnote_is_told_from_a_row_with_many_blanks(tmp_path, first, last, n_rows):
    table = read_table(write(tmp_path, f"at,a,b,c,y\n{first},1,2,3,u\n{last}\n"))
    assert len(table) == n_rows
    assert any("footnote" in note for note in table.notes) == (n_rows == 1)


def test_a_last_row_whose_category_is_total_is_data(tmp_path):
    assert len(read_table(write(tmp_path, "cover,a\nTotal,1\nPartial,2\nTotal,3\n"))) == 3


@pytest.mark.parametrize("text", ["a,,y\nred,p,u\nblue,q,v\n", "a,b,y\n\nNA,p,u\n1,q,v\n"])
def test_a_row_of_words_below_the_header_is_data(tmp_path, text):
    assert read_table(write(tmp_path, text)).frame["y"].tolist() == ["u", "v"]


def test_a_row_of_units_is_pointed_at(tmp_path):
    (problem,) = check(read_table(write(tmp_path, HEADER + "m,name,name\n" + BODY))).problems
    assert 'row 2, column "depth": "m" is not a number' in problem


@pytest.mark.parametrize("text", [BODY, "P1,34,170\nP2,35,160\n", "u,v\nu,w\n"])
def test_a_first_row_of_data_is_never_sent_as_column_names(tmp_path, text):
    checked = check(read_table(write(tmp_path, text)))
    assert "looks like a row of data" in checked.problems[0]
    assert not checked.profiles


def test_chunks_equal_the_whole_and_keep_the_spreadsheets_row_numbers(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    lines = rng.choice(["{},u", "{},v", "", "  ", ","], 3000, p=[0.4, 0.4, 0.1, 0.05, 0.05])
    body = "".join(line.format(row) + "\n" for row, line in enumerate(lines, start=4))
    path = write(tmp_path, "Title\n\nat,y\n" + body + "1,Total\n")
    whole = read_table(path)
    schema = agree(whole)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 2000)
    chunks = list(read_chunks(path, schema))
    expected = [row for row, line in enumerate(lines, start=4) if "{}" in line]
    assert len(chunks) > 5
    assert whole.row_numbers.tolist() == expected
    assert np.concatenate([chunk.row_numbers for chunk in chunks]).tolist() == expected
    assert np.vstack([encode_features(c, schema) for c in chunks]).ravel().tolist() == expected


def test_a_site_column_splits_a_file_and_is_no_feature(tmp_path):
    table = read_table(write(tmp_path, "Site,a,y\nnorth,1,u\nsouth,2,v\nNorth ,3,v\n"))
    sites = split_sites(table, "site")
    assert {name: t.row_numbers.tolist() for name, t in sites.items()} == {
        "north": [2, 4],
        "south": [3],
    }
    assert [feature.name for feature in agree(*sites.values()).features] == ["a"]
    with pytest.raises(TableError, match=r"row 3.*names no site"):
        split_sites(read_table(write(tmp_path, "site,a\nnorth,1\n,2\n")), "site")
    with pytest.raises(TableError, match='no site column "place"'):
        split_sites(table, "place")
