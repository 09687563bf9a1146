"""Whether FGM helps with several labels and with a regression. Runs are kept in --out, so a command resumes.

goemotions: a built-in model, beside one SVM against the rest for each label on the TF-IDF of words and
characters. That is tuned on the same dev rows, thresholds included.
sick: a small encoder, on the relatedness of two sentences.
"""

from pathlib import Path

import unhorse
from benchmarks.harness import add_cache, parser, show
from unhorse.data.reading import Reader
from unhorse.models.linear.fits import fit_linear
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import MACRO_F1
from unhorse.stats.tasks.multi_label import MultiLabel

SETS = {
    "goemotions": {"model": "hybrid"},
    "sick": {
        "model": "google/bert_uncased_L-2_H-128_A-2",
        "text_column": ["first", "second"],
        "label_column": "relatedness",
        "task": "regression",
        "metric": "spearman",
    },
}


def tfidf_score(files):
    train, dev, test = (Reader().labelled(file).examples for file in files)
    labels = list(train.class_counts())
    model = fit_linear(train, dev, labels, MultiLabel(), MACRO_F1, tfidf=True)
    return model.task.score(MACRO_F1, model.task.encode(test.labels, labels), model.probabilities(test.texts))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("set", choices=SETS)
    arguments.add_argument("--model")
    arguments.add_argument("--seeds", type=int, default=5)
    arguments.add_argument("--workers", type=int)
    add_cache(arguments, "tasks")
    given = arguments.parse_args()
    files = [given.data / given.set / f"{part}.parquet" for part in ("train", "dev", "test")]
    options = SETS[given.set] | ({"model": given.model} if given.model else {})
    options |= {
        "dev": files[1],
        "test": files[2],
        "seeds": given.seeds,
        "workers": given.workers,
        "audit_rows": 0,
    }
    result = unhorse.compare(files[0], given.out / f"{given.set}-{Path(options['model']).name}", **options)
    metric = metric_in(result.settings)
    rows = [{"name": name, "score": metric.show(arm.test_score.mean)} for name, arm in result.arms.items()]
    if given.set == "goemotions":
        rows.append({"name": "tfidf", "score": metric.show(tfidf_score(files))})
    gaps = {"adversarial minus vanilla": result.difference, "noise minus vanilla": result.noise_difference}
    show(rows + [{"name": name, "score": metric.show_change(gap)} for name, gap in gaps.items()], given)
