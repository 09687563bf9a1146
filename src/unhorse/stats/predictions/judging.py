"""From evidence to a judgement, by the same intervals and rules as a comparison or a study."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from unhorse.errors import UnhorseError
from unhorse.notes import Note
from unhorse.results import Triviality
from unhorse.runtime.provenance import versions
from unhorse.settings.verdict import ScoringOptions
from unhorse.stats.catalogue import interval_of
from unhorse.stats.intervals import Scores
from unhorse.stats.metrics import Metric
from unhorse.stats.predictions.evidence import Evidence
from unhorse.stats.predictions.results import ArmContrast, JudgedArm, Judgement, metric_of
from unhorse.stats.predictions.scoring import Scoring
from unhorse.stats.sentences import summarise
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.verdict import contrast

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
    metric, groups, folds = scoring.metric, scoring.groups, scoring.folds
    others = [name for name in names if name != baseline]
    is_planned = baseline == "vanilla" and "adversarial" in others
    asked = "adversarial" if is_planned else evidence.candidate
    luck = {name: one for name, one in evidence.search.items() if is_planned and name in others}
    rivals = list(luck) if asked in others else others

    contrasts = contrast(
        scores,
        metric,
        groups,
        base=baseline,
        folds=folds,
        rivals=rivals if luck or len(rivals) > 1 else (),
        luck=luck,
        **_rule_for_trivial_arms(evidence, scoring),
    )
    best = max(others, key=lambda name: (contrasts[name].verdict == "better", scores[name].mean()))
    candidate = asked if asked in contrasts else best
    beyond_noise = None
    if is_planned and "noise" in others:
        pair = {name: scores[name] for name in ("noise", "adversarial")}
        beyond_noise = contrast(pair, metric, groups, folds=folds)["adversarial"].difference
    by_arm = {
        name: ArmContrast(verdict=one.verdict, difference=one.difference, withheld=one.withheld)
        for name, one in contrasts.items()
    }
    judgement = Judgement(
        **dict(by_arm[candidate]),
        command=command,
        versions=versions(),
        notes=[*evidence.notes, *dict.fromkeys(scoring.reader.notes), *_notes(evidence, scores, metric)],
        summary=[],
        detectable_difference=contrasts[candidate].detectable,
        candidate=candidate,
        baseline=baseline,
        metric=metric.name,
        metric_label=metric.label,
        lower_is_better=metric.lower_is_better,
        rows=len(evidence.truth.labels),
        groups=int(evidence.truth.groups.max()) + 1,
        folds=None if scoring.folds is None else int(scoring.folds.max()) + 1,
        covers_seeds=min(len(scores[candidate]), len(scores[baseline])) > 1,
        arms={name: _figures(scores[name], scoring) for name in names},
        contrasts=by_arm,
        beyond_noise=beyond_noise,
    )
    summary = _summary(judgement, corrected=len(rivals), searched=bool(luck))
    return judgement.model_copy(update={"summary": summary})


def _summary(result: Judgement, *, corrected: int, searched: bool) -> list[str]:
    """`corrected` is the number of comparisons that the intervals allow for."""
    metric, arm, base = metric_of(result), result.candidate, result.baseline
    is_planned = (arm, base) == ("adversarial", "vanilla")
    noise = result.contrasts.get("noise") if is_planned else None
    by_noise = noise.difference if noise and not noise.withheld else None
    subject = "Tuned random noise" if searched else "Random noise of the same size"
    sentences = summarise(metric, result, by_noise, result.beyond_noise, noise=subject)
    if not is_planned and not result.withheld:
        claim = {
            "better": f"{arm!r} is better than {base!r}",
            "worse": f"{arm!r} is worse than {base!r}",
            "undecided": f"This data cannot tell whether {arm!r} is better than {base!r}",
        }[result.verdict]
        sentences[0] = f"{claim}: {metric.label} changed by {metric.show_change(result.difference)}."
    if result.difference.low == result.difference.high and not result.withheld:
        sentences = [f"There is no difference here: {base!r} and {arm!r} have the same {metric.label}."]
    if not result.covers_seeds:
        single = [name for name in (base, arm) if len(result.arms[name].runs) == 1]
        subject = "With one run an arm" if len(single) == 2 else f"With one run of {single[0]!r}"
        luck = "what the folds' fits share" if result.folds else "luck in training"
        sentences.append(f"{subject}, seeds are not covered: the interval leaves out {luck}. Add more runs.")
    if searched:
        sentences.append("The interval also covers the luck of the study's search, and multiple comparisons.")
    elif corrected > 1:
        sentences.append(
            f"It is the best of {corrected} arms against {base!r}, and the intervals are widened for that."
        )
    return sentences


def _rule_for_trivial_arms(evidence: Evidence, scoring: Scoring) -> dict[str, Any]:
    """Return what `contrast` needs to know of trivial arms, where the predictions are classes or labels."""
    metric, labels = scoring.metric, scoring.reader.labels
    if metric.reads != "classes" or (labels == labels[0]).all():
        return {}
    task = SINGLE_LABEL if labels.ndim == 1 else MultiLabel()
    classes = labels.max() + 1 if labels.ndim == 1 else labels.shape[1]

    def trivial(arm: str) -> Triviality | None:
        found = (task.triviality(labels, scoring.reader.read(run), metric) for run in evidence.arms[arm])
        return next(filter(None, found), None)

    return {"trivial": trivial, "blind": float(task.blind_scores(metric, labels, classes).mean())}


def _figures(scores: Scores, scoring: Scoring) -> JudgedArm:
    own = interval_of(scoring.metric, scores, scoring.groups, scoring.folds)
    return JudgedArm(**dict(own), runs=[scoring.metric.unsigned(float(run.mean())) for run in scores])


def _notes(evidence: Evidence, scores: Mapping[str, Scores], metric: Metric) -> Iterator[Note]:
    """Note the signs that a script saved the wrong predictions."""
    arms = {name: [run.values for run in runs] for name, runs in evidence.arms.items()}
    for at, (name, runs) in enumerate(arms.items()):
        if len(runs) > 1 and all(np.array_equal(run, runs[0]) for run in runs[1:]):
            yield Note(
                "same_runs", f"All runs of the {name} arm predict the same. Check that the seed is used."
            )
        for other in list(arms)[:at]:
            scores_agree = all(map(np.array_equal, scores[name], scores[other]))
            if scores_agree and all(map(np.array_equal, runs, arms[other])):
                yield Note("same_arms", f"The {other} and {name} arms predict the same on every row.")
                break
    if metric.name == "auc" and all(own.mean() < 0.5 for own in scores.values()):
        yield Note(
            "low_auc", "Every AUC is below a half. The scores may be for another class: see --positive."
        )
