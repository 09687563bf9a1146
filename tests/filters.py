"""Spam filters whose every answer can be worked out by hand, and mail for them."""

import math
import re

CUES = ("prize", "winner", "claim", "urgent")
CHAT = ("lunch", "tomorrow", "sorry", "home")
_THINGS = ["cruise", "voucher", "laptop", "holiday", "camera", "ticket", "bonus", "hamper", "watch", "phone"]


def spams(count):
    """Spam number n has n % 3 + 1 cues."""
    return [
        (f"Dear reader, {' and '.join(CUES[: n % 3 + 1])} for your {_THINGS[n % 10]} with code {n}", "spam")
        for n in range(count)
    ]


def hams(count):
    """Ham number n has n % 4 + 1 chatty words."""
    return [(f"See you {' or '.join(CHAT[: n % 4 + 1])} at gate {n}", "ham") for n in range(count)]


def odds(text):
    """Each cue adds 2 to the log-odds of spam, and each chatty word takes 0.25 from them."""
    words = re.findall(r"\w+", text.lower())
    return -1 + 2 * sum(word in CUES for word in words) - 0.25 * sum(word in CHAT for word in words)


def score(text):
    return 1 / (1 + math.exp(-odds(text)))


def by_words(texts):
    return [{"ham": 1 - score(text), "spam": score(text)} for text in texts]


def by_code(texts):
    """Only spam has a code, which no threat touches. A larger number is more suspicious."""
    numbers = [int(re.search(r"code (\d+)|$", text)[1] or -1) for text in texts]
    return [{"ham": 1 - p, "spam": p} for p in (0.1 if n < 0 else 0.6 + n / 1e4 for n in numbers)]


class Counting:
    def __init__(self, model=by_words, dies_after=math.inf):
        self.model, self.dies_after, self.texts = model, dies_after, []

    def __call__(self, texts):
        if len(self.texts) + len(texts) > self.dies_after:
            raise KeyboardInterrupt
        self.texts += texts
        return self.model(texts)
