"""Made-up sentences for the examples. The test ones use other adjectives, which only pretraining can know."""

import torch
from transformers import AutoTokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
QUIET = {"num_train_epochs": 1, "logging_strategy": "epoch", "save_strategy": "no", "report_to": "none"}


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


def batches(rows):
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)

    def collate(some):
        texts, labels = zip(*some, strict=True)
        return {**tokenizer(list(texts), padding=True, return_tensors="pt"), "labels": torch.tensor(labels)}

    return torch.utils.data.DataLoader(rows, batch_size=8, shuffle=True, collate_fn=collate)
