"""One site's answers. Each depends only on the request, the site's data and its store."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from flwr.app import RecordDict
from flwr_gossip import PublicError
from flwr_gossip.atomic import atomic_file

from flwr_dplmdc.federation import protocol
from flwr_dplmdc.federation.client.sources import Source
from flwr_dplmdc.federation.client.store import ROWS, ContextStore, FolderStore, Store
from flwr_dplmdc.federation.methods.interface import Arrays, Reply, Rows, load_half
from flwr_dplmdc.federation.protocol import logger
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.scaling import moments
from flwr_dplmdc.tables.errors import TableError
from flwr_dplmdc.tables.schema.definition import Schema, TableOptions
from flwr_dplmdc.version import __version__

if TYPE_CHECKING:
    from flwr_dplmdc.tables.table import Table

MIN_ROWS = 5
MIN_COUNT = 3
MODEL_FILE, RECOVERED_FILE, OWNER_FILE = "model.npz", "recovered.csv", "study.json"

Request = Mapping[str, Any]


@dataclass(eq=False)
class Site:
    """A table, the rules for what may leave it, and the folder for its results, if it has one."""

    name: str
    source: Source
    state_dir: Path | None = None
    min_rows: int = MIN_ROWS
    min_count: int = MIN_COUNT
    _cached: dict[str, tuple[Rows, np.ndarray]] = field(default_factory=dict, init=False)

    def answer(self, request: Request, arrays: Arrays, state: RecordDict) -> Reply:
        """Return the reply's arrays and metrics."""
        task, settings = request["task"], json.loads(request["settings"])
        if task == protocol.GREET:
            return {}, self._introduce(settings)
        self._require_unchanged(request)
        folder = self._folder(request)
        store: Store = FolderStore(folder / "work") if folder else ContextStore(state)
        if task == protocol.DELIVER:
            if folder:
                self._keep_results(request, folder, arrays, settings)
            return {}, {}
        for kind in protocol.SUPPLIES:
            if supply := _take(arrays, protocol.supply_prefix(kind)):
                store.save(kind, request[kind], supply)
        if task == protocol.PREPARE:
            if folder:
                self._require_free(request, folder)
            return self._prepare(request, store), {}
        shared = _supply(store, protocol.SHARED, request) if request[protocol.SHARED] else {}
        run = load_half(request["method"], "client").TASKS[task]
        result, scores = run(self._encoded(request, store)[0], shared, arrays, settings)
        return result, protocol.pack_scores(scores)

    def _introduce(self, settings: dict[str, Any]) -> dict[str, str]:
        from flwr_dplmdc.tables.schema.profile import profile_table

        if settings["version"] != __version__:
            raise PublicError(f"it runs flwr-dplmdc {__version__}, not the server's version")
        fingerprint = self.source.fingerprint()
        options = TableOptions.from_json(settings["options"])
        profile = profile_table(self._read(), options, self.min_count)
        return {"profile": profile.to_json(), "fingerprint": fingerprint}

    def _read(self) -> Table:
        table = self.source.read()
        if len(table) < self.min_rows:
            problem = f"fewer than {self.min_rows} rows, too few to hide one row in their sums"
            raise TableError(f"Site {self.name!r} has {problem}.", f"it has {problem}")
        return table

    def _require_unchanged(self, request: Request) -> None:
        if self.source.fingerprint() != request["fingerprint"]:
            raise PublicError(
                "its data has changed since the study began. Restore the file, or start a study "
                "under another name"
            )

    def _folder(self, request: Request) -> Path | None:
        study = protocol.require_study_name(request["study"])
        return self.state_dir / study if self.state_dir else None

    def _encoded(self, request: Request, store: Store) -> tuple[Rows, np.ndarray]:
        """Return the rows, and each label column's number of cells with an unannounced class."""
        version = json.dumps([request["study-id"], request["fingerprint"], self.name])
        if version not in self._cached:
            encoded = store.load(ROWS, version)
            if encoded is None:
                encoded = self._encode(request, store)
                store.save(ROWS, version, encoded)
            columns = Columns(tuple(encoded["class_counts"].tolist()))
            features, candidates = encoded["features"], encoded["candidates"]
            rows = Rows(self.name, features, candidates, columns, self.min_count)
            self._cached = {version: (rows, encoded["unannounced"])}
        return self._cached[version]

    def _encode(self, request: Request, store: Store) -> Arrays:
        from flwr_dplmdc.tables.encoding import encode_features, encode_labels

        schema = Schema.from_json(
            _supply(store, protocol.SCHEMA, request)["json"].tobytes().decode()
        )
        table = self._read()
        self._require_unchanged(request)
        labels = encode_labels(table, schema)
        if self.state_dir and (n_cells := int(labels.unannounced.sum())):
            logger.warning(
                "Site %r: %d label cells name a class that no site announced, so they teach "
                "nothing and will be left as typed.",
                self.name,
                n_cells,
            )
        return {
            "features": encode_features(table, schema),
            "candidates": labels.candidates,
            "class_counts": np.array(schema.class_counts),
            "unannounced": labels.unannounced.sum(axis=0),
        }

    def _prepare(self, request: Request, store: Store) -> Arrays:
        rows, unannounced = self._encoded(request, store)
        sums = moments(rows.features)
        # The sum and the sum of squares of two values give both away.
        enough = sums["count"] >= self.min_count
        shown = {name: np.where(enough, values, 0) for name, values in sums.items()}
        return shown | {"unannounced": unannounced}

    def _owner(self, request: Request) -> bytes:
        return json.dumps({"id": request["study-id"], "site": self.name}).encode()

    def _require_free(self, request: Request, folder: Path) -> None:
        marker = folder / OWNER_FILE
        is_ours = marker.is_file() and marker.read_bytes() == self._owner(request)
        if not is_ours and any((folder / name).exists() for name in (MODEL_FILE, RECOVERED_FILE)):
            raise PublicError(
                f"its state-dir holds other results under the name {folder.name!r}, and results "
                "are never overwritten. Give this study another name"
            )

    def _keep_results(
        self, request: Request, folder: Path, arrays: Arrays, settings: dict[str, Any]
    ) -> None:
        from flwr_dplmdc.learning.predictor import Predictor
        from flwr_dplmdc.model import Model
        from flwr_dplmdc.model.answers import write_recovered

        self._require_free(request, folder)
        schema, predictor = Schema.from_json(settings["schema"]), Predictor.from_arrays(arrays)
        model = Model(schema, predictor, about=settings["about"])
        with atomic_file(folder / OWNER_FILE) as file:
            file.write(self._owner(request))
        write_recovered(model, self._read(), folder / RECOVERED_FILE)
        model.save(folder / MODEL_FILE)
        FolderStore(folder / "work").clear()
        logger.info("Site %r: the model and the recovered labels are in %s", self.name, folder)


def _take(arrays: Arrays, prefix: str) -> Arrays:
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays.pop(name) for name in names}


def _supply(store: Store, kind: str, request: Request) -> Arrays:
    supply = store.load(kind, request[kind])
    if supply is None:
        raise PublicError("its working state is missing")
    return supply
