"""Converters from the bytes of upstream files to rows, or to the bytes of a file that is not a table."""

import csv
import gzip
import io
import itertools
import re
import tarfile


def decoded(raw):
    try:
        return raw.decode("utf-8")
    except UnicodeDecodeError:
        return raw.decode("cp1252")


def lines(raw):
    """Not `splitlines`, which also cuts at control characters that occur inside texts."""
    return re.split(r"\r?\n", decoded(raw).rstrip("\r\n"))


def csv_rows(raw):
    return list(csv.reader(io.StringIO(decoded(raw), newline="")))


def labelled(pairs):
    return [{"text": text, "label": label} for text, label in pairs]


def unchanged(raw):
    return raw


def gzipped(raw):
    return gzip.compress(raw, mtime=0)


def imdb(part, raw):
    """A file a review, in its class's folder, and named by number and rating."""
    names, reviews = {"neg": "negative", "pos": "positive"}, []
    with tarfile.open(fileobj=io.BytesIO(raw)) as archive:
        for member in archive:
            if found := re.fullmatch(rf"aclImdb/{part}/(neg|pos)/(\d+)_\d+\.txt", member.name):
                reviews.append((found[1], int(found[2]), decoded(archive.extractfile(member).read())))
    return labelled((text, names[kind]) for kind, _, text in sorted(reviews))


def file_per_class(names, *files):
    return labelled(
        (line.strip(), name) for name, raw in zip(names, files, strict=True) for line in lines(raw)
    )


def number_first(names, raw):
    rows = (line.split(" ", 1) for line in lines(raw))
    return labelled((text.strip(), names[int(number)]) for number, text in rows)


def side_by_side(names, texts, numbers):
    rows = zip(lines(texts), lines(numbers), strict=True)
    return labelled((text.strip(), names[int(number)]) for text, number in rows)


def ag_news(raw):
    names = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
    return labelled((f"{title} {description}", names[number]) for number, title, description in csv_rows(raw))


def sms(raw):
    return labelled((text, label) for label, text in (line.split("\t", 1) for line in lines(raw)))


def banking(raw):
    return labelled(csv_rows(raw)[1:])


def conll(raw):
    """A token and its tag a line. The line between two sentences is empty, or holds a tab."""
    groups = itertools.groupby(lines(raw), key=lambda line: bool(line.strip()))
    sentences = ([line.split("\t") for line in group] for filled, group in groups if filled)
    return [
        {"tokens": [token for token, _ in pairs], "tags": [tag for _, tag in pairs]} for pairs in sentences
    ]
