"""A few-shot classifier whose encoder is trained adversarially: python examples/with_setfit.py"""

import setfit
from datasets import Dataset
from sentences import ENCODER, TEST, TRAIN

import unhorse

train, test = (
    Dataset.from_list([{"text": text, "label": y} for text, y in rows]) for rows in (TRAIN[::5], TEST)
)
arguments = setfit.TrainingArguments("runs/setfit", save_strategy="no", report_to="none")
trainer = setfit.Trainer(setfit.SetFitModel.from_pretrained(ENCODER), arguments, train)

unhorse.make_adversarial(trainer.st_trainer, unhorse.FGM())  # This inner trainer is the encoder's.
trainer.train()
right = trainer.model.predict(list(test["text"])).numpy() == list(test["label"])
print(f"test accuracy {right.mean():.0%}")
