"""From evidence to a judgement, by the same intervals and rules as a comparison or a study."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version

import numpy as np

from unhorse.errors import UnhorseError
from unhorse.results import Interval
from unhorse.settings.verdict import ScoringOptions
from unhorse.stats.catalogue import interval_of
from unhorse.stats.intervals import Scores
from unhorse.stats.predictions.evidence import Evidence
from unhorse.stats.predictions.report import summarise_judgement
from unhorse.stats.predictions.results import ArmContrast, JudgedArm, Judgement
from unhorse.stats.predictions.scoring import Scoring
from unhorse.stats.sentences import unearned
from unhorse.stats.trivial import majority_score, triviality
from unhorse.stats.verdict import Gap, holm_intervals, leader_of, verdict_of

_BASELINES = ("vanilla", "baseline", "old")


def judge(
    evidence: Evidence, options: ScoringOptions, command: str, baseline: str | None = None
) -> Judgement:
    """Contrast every arm with the baseline.

    Arms named vanilla and adversarial, or those that the evidence names, ask one question, and any others are
    context. Otherwise any arm may win, as in a study, so the intervals allow for multiple comparisons.
    """
    names = list(evidence.arms)
    usual = (name for wanted in _BASELINES for name in names if name.lower() == wanted)
    baseline = baseline or evidence.baseline or next(usual, names[0])
    if baseline not in names:
        raise UnhorseError(f"`--baseline` cannot be {baseline}. The arms are {', '.join(map(repr, names))}.")
    scoring = Scoring(evidence.truth, options)
    scores = {name: np.array(list(map(scoring.row_scores, runs))) for name, runs in evidence.arms.items()}
    arms, metric = _Arms(evidence, scoring, scores), scoring.metric
    gaps = {name: arms.gap(name, baseline) for name in names if name != baseline}
    is_planned = baseline == "vanilla" and "adversarial" in gaps
    asked = "adversarial" if is_planned else evidence.candidate if evidence.candidate in gaps else None
    searched = {
        name: replace(gaps[name], luck=luck.deviation, trials=luck.trials)
        for name, luck in evidence.search.items()
        if is_planned and name in gaps
    }
    rivals = searched if asked else gaps
    intervals = {name: gap.interval() for name, gap in gaps.items()} | holm_intervals(rivals)
    contrasts = {}
    for name, interval in intervals.items():
        withheld = arms.objection(gaps[name].interval(), name, baseline)
        verdict = "undecided" if withheld else verdict_of(interval, metric)
        contrasts[name] = ArmContrast(verdict=verdict, difference=interval, withheld=withheld)
    best = max(gaps, key=lambda name: (contrasts[name].verdict == "better", gaps[name].mean))
    candidate = asked or best
    judgement = Judgement(
        **dict(contrasts[candidate]),
        command=command,
        versions=_versions(),
        notes=evidence.notes + scoring.targets.notes + arms.notes(),
        summary=[],
        detectable_difference=rivals[candidate].detectable_among(len(rivals))
        if searched or len(rivals) > 1
        else gaps[candidate].detectable(),
        candidate=candidate,
        baseline=baseline,
        metric=metric.name,
        metric_label=metric.label,
        lower_is_better=metric.lower_is_better,
        rows=len(evidence.truth.labels),
        groups=int(evidence.truth.groups.max()) + 1,
        folds=None if scoring.folds is None else int(scoring.folds.max()) + 1,
        covers_seeds=min(len(scores[candidate]), len(scores[baseline])) > 1,
        arms={name: arms.figures(name) for name in names},
        contrasts=contrasts,
        beyond_noise=arms.gap("adversarial", "noise").interval() if is_planned and "noise" in gaps else None,
    )
    summary = summarise_judgement(judgement, corrected=len(rivals), searched=bool(searched))
    return judgement.model_copy(update={"summary": summary})


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("unhorse", "numpy", "scipy")}
    return libraries | {"python": platform.python_version()}


@dataclass(frozen=True)
class _Arms:
    evidence: Evidence
    scoring: Scoring
    scores: Mapping[str, Scores]

    def gap(self, arm: str, base: str) -> Gap:
        scoring = self.scoring
        return Gap(scoring.metric, self.scores[arm], self.scores[base], scoring.groups, folds=scoring.folds)

    def figures(self, arm: str) -> JudgedArm:
        metric, scores = self.scoring.metric, self.scores[arm]
        own = interval_of(metric, scores, self.scoring.groups, self.scoring.folds)
        return JudgedArm(**dict(own), runs=[metric.unsigned(float(run.mean())) for run in scores])

    def objection(self, difference: Interval, arm: str, base: str) -> str | None:
        """Say if a class has too few rows, or a trivial arm leads only since its rival is worse than that."""
        metric, targets = self.scoring.metric, self.scoring.targets
        pair = leader_of(difference, arm, base, metric)
        if pair is None:
            return metric.too_few_rows(difference)
        if metric.reads != "classes" or targets.labels.ndim > 1:
            return None
        winner, loser = pair
        if (
            not np.ptp(targets.labels)
            or self.scores[loser].mean() > majority_score(targets.labels, metric) - 1e-12
        ):
            return None
        found = (triviality(targets.labels, targets.read(run), metric) for run in self.evidence.arms[winner])
        return next((unearned(winner, trivial) for trivial in found if trivial), None)

    def notes(self) -> list[str]:
        notes, arms = [], self.evidence.arms
        for at, (name, runs) in enumerate(arms.items()):
            if len(runs) > 1 and all(np.array_equal(run.values, runs[0].values) for run in runs[1:]):
                notes.append(f"All runs of the {name} arm predict the same. Check that the seed is used.")
            for other in list(arms)[:at]:
                pairs = zip(runs, arms[other], strict=False)
                if all(map(np.array_equal, self.scores[name], self.scores[other])) and all(
                    np.array_equal(run.values, twin.values) for run, twin in pairs
                ):
                    notes.append(f"The {other} and {name} arms predict the same on every row.")
                    break
        if self.scoring.metric.name == "auc" and all(own.mean() < 0.5 for own in self.scores.values()):
            notes.append("Every AUC is below a half. The scores may be for another class: see --positive.")
        return notes
