"""The quick baselines from other libraries. Each is tuned on the dev rows, and returns its accuracies."""

import re
import tempfile
from itertools import product
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC


def tfidf(parts):
    """A linear SVM on the TF-IDF of word 1- and 2-grams and of character 2- to 5-grams."""
    texts, labels = ({part: [row[at] for row in rows] for part, rows in parts.items()} for at in (0, 1))
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    union = make_union(words, characters)
    train = union.fit_transform(texts["train"])
    held = {part: union.transform(texts[part]) for part in ("dev", "test")}
    models = (LinearSVC(C=c, random_state=0).fit(train, labels["train"]) for c in (0.03, 0.1, 0.3, 1))
    tried = [{part: model.score(held[part], labels[part]) for part in held} for model in models]
    return max(tried, key=lambda scores: scores["dev"])


def fasttext(parts):
    """fastText with word pairs, with and without character n-grams. It needs `pip install fasttext`."""
    import fasttext

    numbers = {label: number for number, label in enumerate(sorted({label for _, label in parts["train"]}))}
    with tempfile.TemporaryDirectory() as folder:
        files = {part: str(Path(folder, part)) for part in parts}
        for part, rows in parts.items():
            lines = (
                " ".join([f"__label__{numbers[label]}", *re.findall(r"\w+|[^\w\s]", text.lower())])
                for text, label in sorted(rows, key=lambda row: row[0][::-1])  # It does not shuffle.
            )
            Path(files[part]).write_text("\n".join(lines) + "\n", encoding="utf-8")
        fixed = {"dim": 32, "lr": 0.5, "wordNgrams": 2, "bucket": 500_000, "thread": 1, "verbose": 0}
        tried = []
        for epochs, (shortest, longest) in product((5, 15, 40), ((0, 0), (3, 5))):
            model = fasttext.train_supervised(
                files["train"], epoch=epochs, minn=shortest, maxn=longest, **fixed
            )
            tried.append({part: model.test(files[part])[1] for part in ("dev", "test")})
    return max(tried, key=lambda scores: scores["dev"])
