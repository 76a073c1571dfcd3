"""The privacy audit's quick form."""

import pytest

from simulations.audit.__main__ import main
from simulations.audit.trial import audit


@pytest.mark.parametrize(("n_sites", "n_rows"), [(2, 5), (3, 12), (20, 5)])
def test_every_attack_rebuilds_most_unprotected_rows_and_none_by_default(n_sites, n_rows):
    bare, protected = (list(audit(n_sites, n_rows, flag, seed=1)) for flag in (False, True))

    assert len(bare) == len(protected) == 11
    for finding in bare:
        assert finding.rebuilt > finding.n_rows / 2, finding
    for finding in protected:
        assert finding.rebuilt <= finding.rebuilt_kept_out, finding


def test_the_command_prints_its_tables(tmp_path, capsys):
    main(["--sites", "2", "--rows", "5", "--out", str(tmp_path)])
    assert "| 2 sites of 5 | 5 | 5 | 0 | 0 |" in capsys.readouterr().out
