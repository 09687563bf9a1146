"""Made-up texts with several labels each or with a number, and settings under which they train at once."""

import json
import random

from messages import FILLER

CUES = {"money": "prize bonus voucher", "threat": "attack destroy hunt", "insult": "clown foolish dunce"}
WORTH = {"superb": 200, "lovely": 100, "plain": 0, "clumsy": -100, "awful": -200}
SMALL = {"epochs": 5, "embedding_size": 16, "batch_size": 16, "learning_rate": 0.03}
QUICK = SMALL | {"hidden_size": 16, "embedding_learning_rate": 0.03, "device": "cpu", "progress": False}


def labelled(count, seed=0):
    """Each label has one cue word in its texts. About a third of the texts have no label."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        labels = [name for name in CUES if draw.random() < 0.3]
        words = draw.choices(FILLER, k=draw.randint(5, 8)) + [
            draw.choice(CUES[one].split()) for one in labels
        ]
        draw.shuffle(words)
        rows.append({"text": " ".join(words), "labels": labels})
    return rows


def priced(count, seed=0):
    """The price is 1,000, plus the worth of one cue word, plus noise with a deviation of 20."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        words = [*draw.choices(FILLER, k=draw.randint(5, 8)), cue := draw.choice(list(WORTH))]
        draw.shuffle(words)
        rows.append({"text": " ".join(words), "price": round(draw.gauss(1000 + WORTH[cue], 20), 1)})
    return rows


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
