"""An adversarial embedding model and reranker: python examples/with_sentence_transformers.py"""

import sentence_transformers as st
from datasets import Dataset
from sentence_transformers import cross_encoder
from sentences import ENCODER, QUIET, TRAIN

import unhorse

pairs = [
    {"one": one, "other": other, "label": float(label == its_label)}
    for one, label in TRAIN[::5]
    for other, its_label in TRAIN[1::20]
]
rows = Dataset.from_list(pairs)

# Each column is perturbed under its own mask.
arguments = st.SentenceTransformerTrainingArguments("runs/embedder", **QUIET)
trainer = st.SentenceTransformerTrainer(st.SentenceTransformer(ENCODER), arguments, rows)
unhorse.make_adversarial(trainer, unhorse.FGM()).train()

arguments = cross_encoder.CrossEncoderTrainingArguments("runs/reranker", **QUIET)
trainer = cross_encoder.CrossEncoderTrainer(st.CrossEncoder(ENCODER), arguments, rows)
unhorse.make_adversarial(trainer, unhorse.FGM()).train()
