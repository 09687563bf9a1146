"""Made-up sentences for the examples. The test ones use other adjectives, which only pretraining can know."""

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def _sentences(bad, good):
    forms = ["The plot is {}.", "What a {} film!", "I found the acting {}.", "A {} story, from start to end."]
    return [
        (form.format(word), label)
        for label, words in enumerate((bad, good))
        for word in words
        for form in forms
    ]


TRAIN = _sentences(
    ["bad", "dull", "awful", "boring", "weak", "poor", "stupid", "messy", "dreadful", "lame"],
    ["good", "great", "superb", "moving", "clever", "lovely", "brilliant", "fine", "charming", "perfect"],
)
TEST = _sentences(["terrible", "tedious", "horrible"], ["wonderful", "delightful", "excellent"])
