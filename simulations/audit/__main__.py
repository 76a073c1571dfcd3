"""Try to rebuild rows from what the server sees, from what one site sees, and from both."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from simulations.audit.trial import BOUND, audit
from simulations.runner import markdown, run_jobs

SITES, ROWS = (2, 3, 20), (5, 20, 60, 200)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m simulations.audit", description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=SITES, help="numbers of sites")
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS, help="numbers of rows a site")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results"), help="a rerun resumes here")
    options = parser.parse_args(arguments)
    jobs = [
        {"n_sites": sites, "n_rows": rows, "is_protected": is_protected, "seed": options.seed}
        for sites, rows, is_protected in product(options.sites, options.rows, (False, True))
    ]
    done = run_jobs(_run, jobs, options.out / "audit", "Auditing")
    found = pd.DataFrame(
        {
            "study": f"{job.n_sites} sites of {job.n_rows}",
            "is_protected": job.is_protected,
            **finding,
        }
        for job in done.itertuples()
        for finding in job.findings
    )
    found["attack, view"] = found["attack"] + ", " + found["view"]
    print(markdown(_table(found, "attack, view")))
    for attack in ("fitting rows", BOUND):
        print(f"{attack}, both views:\n")
        print(markdown(_table(found[found["attack, view"] == f"{attack}, both"], "study")))


def _run(**job: Any) -> dict[str, Any]:
    return {"findings": [asdict(finding) for finding in audit(**job)]}


def _table(found: pd.DataFrame, by: str) -> pd.DataFrame:
    bare, default = (
        found[found["is_protected"] == is_protected].groupby(by, sort=False).sum(numeric_only=True)
        for is_protected in (False, True)
    )
    return pd.DataFrame(
        {
            "rows": default["n_rows"],
            "rebuilt, unprotected": bare["rebuilt"],
            "rebuilt": default["rebuilt"],
            "kept out": default["rebuilt_kept_out"],
            "near": default["near"],
            "near, kept out": default["near_kept_out"],
        }
    )


if __name__ == "__main__":
    main()
