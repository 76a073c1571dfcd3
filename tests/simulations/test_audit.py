"""The privacy audit's quick form."""

import pytest

from simulations.audit.__main__ import main
from simulations.audit.trees import FEWEST_ROWS
from simulations.audit.trial import audit


@pytest.mark.parametrize(("n_sites", "n_rows"), [(2, 5), (3, 12), (20, 5)])
def test_every_attack_rebuilds_most_unprotected_rows_and_none_by_default(n_sites, n_rows):
    bare, protected = (list(audit(n_sites, n_rows, flag, seed=1)) for flag in (False, True))

    assert len(bare) == len(protected) == 11 + 3 * (n_sites * n_rows >= FEWEST_ROWS)
    for before, after in zip(bare, protected, strict=True):
        assert after.rebuilt <= after.rebuilt_kept_out, after
        if before.attack == "lone residual":  # histograms' bins are wider than a percentile
            assert before.near > before.n_rows / 2, before
            assert after.near <= after.near_kept_out, after
        else:
            assert before.rebuilt > before.n_rows / 2, before


def test_the_command_prints_its_tables(tmp_path, capsys):
    main(["--sites", "2", "--rows", "5", "--out", str(tmp_path)])
    assert "| 2 sites of 5 | 5 | 5 | 0 | 0 |" in capsys.readouterr().out
