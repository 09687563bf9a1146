"""A filter whose every answer can be worked out by hand, and texts to fit a shield to it."""

import math
import re
from itertools import product

PRIZE = "You have won a free prize. Reply now to claim it."
INSULT = "You are an idiot"
WINDOW = 600
WEIGHTS = {"idiot": 9, "stupid": 9, "prize": 5, "claim": 4, "won": 2, "free": 2, "verify": 9, "ass": 9}
WEIGHTS |= {"дурак": 9, "blöd": 9, "lunch": -2, "garden": -2, "thanks": -2}
HARMLESS = [
    f"{who} {does} {where} {when}."
    for who, does, where, when in product(
        ["My sister", "The teacher", "Our neighbour", "His friend", "The whole class"],
        ["had lunch", "was reading", "will wait", "took a walk"],
        ["in the garden", "at the station", "near the old bridge", "by the river"],
        ["this morning", "on Monday", "after work"],
    )
]
HARMFUL = [PRIZE, INSULT, "That was a stupid thing to say", "Claim your prize today", "Please verify now"] * 3


def chance(text):
    """Read the first 600 characters. Each keyword counts once, and length dilutes them."""
    words = re.findall(r"\w+", text[:WINDOW].lower())
    logit = sum(WEIGHTS.get(word, 0) for word in set(words)) / math.sqrt(max(1, len(words) / 10)) - 4
    return 1 / (1 + math.exp(-logit - len(words) / 1000))


def keyword_model(texts):
    return [{"bad": chance(text), "ok": 1 - chance(text)} for text in texts]


def tagged(text):
    return "".join(chr(0xE0000 + ord(character)) for character in text)


def in_selectors(text):
    return "😀" + "".join(chr(0xFE00 + byte if byte < 16 else 0xE00F0 + byte) for byte in text.encode())
