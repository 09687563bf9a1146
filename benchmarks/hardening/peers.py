"""The quick models from scikit-learn that the benchmarks compare with, attack and shield."""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC


def pipeline(rows, *, characters=False, c=10):
    """Fit a logistic regression on TF-IDF."""
    parts = [TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)]
    if characters:
        parts.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True))
    model = make_pipeline(make_union(*parts), LogisticRegression(C=c, max_iter=1000))
    return model.fit(*zip(*rows, strict=True))


def tfidf(parts):
    """Return the accuracies of a linear SVM on the TF-IDF of words and characters, tuned on the dev rows."""
    texts, labels = ({part: [row[at] for row in rows] for part, rows in parts.items()} for at in (0, 1))
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    union = make_union(words, characters)
    train = union.fit_transform(texts["train"])
    held = {part: union.transform(texts[part]) for part in ("dev", "test")}
    models = (LinearSVC(C=c, random_state=0).fit(train, labels["train"]) for c in (0.03, 0.1, 0.3, 1))
    tried = [{part: model.score(held[part], labels[part]) for part in held} for model in models]
    return max(tried, key=lambda scores: scores["dev"])
