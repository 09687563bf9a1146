def shouted(text):
    return [text.upper(), text.replace("i", "1")]


def score(texts):
    cues = ("winner", "prize", "claim", "jackpot", "voucher", "bonus")
    return [0.1 + 0.2 * min(4, 2 * sum(word in cues for word in text.split())) for text in texts]
