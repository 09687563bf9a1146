"""Cross-validation, in which each fit is one for every fold, and each row is tested once."""

import shutil
from dataclasses import replace
from statistics import mean
from typing import Any

import numpy as np
import torch

from unhorse.experiments.classifiers.classification import Classification
from unhorse.experiments.classifiers.robustness import Audited
from unhorse.experiments.classifiers.scores import ClassifierOutcome
from unhorse.experiments.task import Fit, FitFolder, Workplace
from unhorse.files import write_atomically
from unhorse.runtime.pools import Report
from unhorse.text.batches import Rows


class CrossValidation(Classification):
    """Its test rows are those of all folds, in order. Trials, curves and kept models are the first's."""

    def prepare(self, workplace: Workplace) -> None:
        self._folds: list[Classification] = []
        sizes = np.cumsum([0, *(len(splits.test) for splits in self.rows.folds)])
        audited = np.diff(np.round(sizes * min(1, self._audit_rows / sizes[-1]))).astype(int).tolist()
        for number, splits in enumerate(self.rows.folds):
            fold = object.__new__(Classification)
            vars(fold).update(vars(self), _folds=[], folds=None)
            fold.rows = replace(self.rows, splits=splits, folds=[])
            if number:  # The first fold's notes stand for all.
                fold.origin = replace(self.origin, notes=[])
            fold.prepare(
                replace(workplace, work=workplace.work / f"fold-{number + 1}") if number else workplace
            )
            fold.audit = replace(fold.audit, rows=fold.audit.rows[: audited[number]])
            self._folds.append(fold)
        first = self._folds[0]
        self.prepared, self._dev_audit, self._truncated = first.prepared, first._dev_audit, first._truncated
        self.folds = np.repeat(np.arange(len(self._folds)), np.diff(sizes))
        self._scorer = self._new_scorer()
        self.audit = replace(first.audit, rows=[row for fold in self._folds for row in fold.audit.rows])

    @property
    def _kept(self) -> Classification:
        return self._folds[0]

    def _perturbed_rows(self) -> Rows:
        assert self.folds is not None
        starts = np.searchsorted(self.folds, np.arange(len(self._folds)))
        return np.concatenate(
            [start + fold._perturbed_rows() for start, fold in zip(starts, self._folds, strict=True)]
        )

    def fit(self, fit: Fit, device: torch.device, report: Report) -> None:
        count, outcomes = len(self._folds), list[ClassifierOutcome]()
        folders = [FitFolder(fit.folder.path / f"fold-{number + 1}") for number in range(count)]
        for fold, folder in zip(self._folds, folders, strict=True):
            if not folder.outcome.exists():
                done = sum(len(outcome.epochs) for outcome in outcomes)
                fold.fit(replace(fit, folder=folder), device, lambda epochs: report((done + epochs) / count))  # noqa: B023
            if outcomes:
                folder.weights.unlink(missing_ok=True)
            outcomes.append(self.outcome(folder))
        for file in set(folders[0].path.iterdir()) - {folders[0].outcome}:
            write_atomically(fit.folder.path / file.name, file.read_bytes())
        fit.folder.finish(self._joined(outcomes))
        for folder in folders:
            shutil.rmtree(folder.path)

    def _joined(self, outcomes: list[ClassifierOutcome]) -> ClassifierOutcome:
        audits, accuracies = [one.audited for one in outcomes], [one.dev_accuracy for one in outcomes]
        weights = [len(fold._perturbed_rows()) for fold in self._folds]
        perturbed = [one.perturbed for one in outcomes]
        audited = Audited(
            attacked=_chained([audit.attacked for audit in audits]),
            unseen={name: _chained([audit.unseen[name] for audit in audits]) for name in audits[0].unseen},
            certified=_chained([audit.certified or [] for audit in audits]) or None,
            out_of_queries=sum(audit.out_of_queries for audit in audits),
        )
        return outcomes[0].model_copy(
            update={
                "dev_accuracy": None if None in accuracies else mean(one or 0 for one in accuracies),
                "dev_score": mean(one.dev_score for one in outcomes),
                "predicted": _chained([one.predicted for one in outcomes]),
                "probabilities": _chained([one.probabilities for one in outcomes]),
                "perturbed": np.average(perturbed, 0, weights).tolist() if any(weights) else [],
                "audited": audited,
            }
        )


def _chained(parts: list[Any]) -> Any:
    return None if None in parts else [item for part in parts for item in part]
