import numpy as np
from messages import made_up_messages
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

from unhorse.data.examples import Examples
from unhorse.models.linear.tfidf import Features, Tfidf
from unhorse.stats.metrics import ACCURACY


def test_the_features_are_those_of_scikit_learn():
    texts = [text for text, _ in made_up_messages(40)] + ["Schön, a  PRIZE!\nprize"]
    peer = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|[^\w\s]"),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    ).fit(texts)
    for asked in ([*texts[-3:], "", "a pr1ze prize prize"], [" "]):
        assert np.allclose(Features(texts)(asked).toarray(), peer.transform(asked).toarray(), atol=1e-6)


def test_it_learns_two_classes_or_more(make_reviews):
    for rows in (made_up_messages(150), make_reviews(150)):
        data = Examples(*map(list, zip(*rows, strict=True)))
        classes = list(data.class_counts())
        model = Tfidf.fit(data.take(range(100)), data.take(range(100, 120)), classes, ACCURACY)
        answers = np.array(classes)[model.probabilities(data.texts[120:]).argmax(1)]
        assert np.mean(answers == data.labels[120:]) > 0.8
