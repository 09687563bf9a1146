"""Made-up spam and ham, and settings under which hardening on them takes a few seconds."""

import random

CUES = {
    "spam": "winner prize claim jackpot voucher bonus",
    "ham": "dinner tonight mother homework garden sorry",
}
FILLER = "the you now for your and this with call have please today just here come".split()  # noqa: SIM905
SMALL = {"epochs": 3, "embedding_size": 8, "hidden_size": 8, "batch_size": 16, "learning_rate": 0.03}
BRIEF = SMALL | {"audit_rows": 6, "max_queries": 60, "workers": 1, "device": "cpu", "progress": False}


def made_up_messages(count, seed=0):
    draw, rows = random.Random(seed), []
    for index in range(count):
        label = "ham" if index % 3 else "spam"
        words = draw.choices(FILLER, k=draw.randint(4, 7)) + draw.choices(CUES[label].split(), k=2)
        if index % 12 == 1:  # Some ham comes near to spam, so that a threshold has to lie between them.
            words.append(draw.choice(CUES["spam"].split()))
        draw.shuffle(words)
        rows.append((" ".join(words), label))
    return rows
