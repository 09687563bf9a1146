"""Tiny Hugging Face models with random weights, and rows to train them on."""

import re

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

_SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_ENCODER = _SIZES | {"intermediate_size": 16, "max_position_embeddings": 40}
_BART = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
CONFIGS = {
    "bert": _ENCODER,
    "roberta": _ENCODER,
    "deberta-v2": _ENCODER | {"pooler_hidden_size": 16, "relative_attention": True},
    "modernbert": _ENCODER
    | {"num_hidden_layers": 2, "mlp_dropout": 0.1, "cls_token_id": 3, "sep_token_id": 2},
    "gpt2": _SIZES | {"n_positions": 40},
    "llama": _ENCODER | {"num_key_value_heads": 2, "attention_dropout": 0.1},
    "t5": {
        "d_model": 16,
        "d_kv": 8,
        "d_ff": 16,
        "num_layers": 1,
        "num_heads": 2,
        "decoder_start_token_id": 1,
    },
    "bart": _BART
    | {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "scale_embedding": True},
}
if "modernbert" not in transformers.CONFIG_MAPPING:  # The oldest supported release lacks it.
    del CONFIGS["modernbert"]
RESHAPING = {
    "xlnet": {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16},
    "longformer": _ENCODER | {"attention_window": 16},
}
PAD, END, IGNORED = 1, 2, -100
ENCODERS = [name for name in ("bert", "roberta", "deberta-v2", "modernbert") if name in CONFIGS]
TASKS = {
    "classification": ("SequenceClassification", list(CONFIGS)),
    "regression": ("SequenceClassification", list(CONFIGS)),
    "tagging": ("TokenClassification", [*ENCODERS, "gpt2", "llama", "t5"]),
    "choice": ("MultipleChoice", ENCODERS),
    "causal": ("CausalLM", ["gpt2", "llama"]),
    "seq2seq": ("Seq2SeqLM", ["t5", "bart"]),
}
CASES = [(name, task) for task, (_, names) in TASKS.items() for name in names]
ONE_OF_EACH = [(names[-1], task) for task, (_, names) in TASKS.items()]


def model(name, task="classification", *, dropout=True, words=30, **options):
    options = {"num_labels": 1 if task == "regression" else 3, "initializer_range": 0.3} | options
    options["init_std"] = options["initializer_range"]
    tokens = {"vocab_size": words, "pad_token_id": PAD, "eos_token_id": END, "bos_token_id": 3}
    config = transformers.AutoConfig.for_model(name, **(CONFIGS | RESHAPING)[name] | tokens | options)
    if not dropout:
        config.update(
            {key: 0.0 for key, value in config.to_dict().items() if "drop" in key and value is not None}
        )
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModelFor{TASKS[task][0]}").from_config(config)


def batch(task, rows=8, tokens=6):
    """Padded on the right to all lengths from 3 up. A decoder's labels are as long as its encoder's input."""
    torch.manual_seed(2)
    shape = (rows, 2) if task == "choice" else (rows,)
    lengths = (3 + torch.randperm(shape[0] * (task == "choice") + rows) % (tokens - 2)).view(*shape, 1)
    mask = torch.arange(tokens) < lengths
    ids = torch.randint(4, 30, mask.shape).masked_fill(~mask, PAD).scatter(-1, lengths - 1, END)
    labels = {
        "classification": lambda: torch.randint(3, (rows,)),
        "regression": lambda: torch.randn(rows),
        "choice": lambda: torch.randint(2, (rows,)),
        "tagging": lambda: torch.randint(3, mask.shape).masked_fill(~mask, IGNORED),
        # Transformers 4 counts a first label, which nothing predicts.
        "causal": lambda: ids.masked_fill(~mask | (torch.arange(tokens) == 0), IGNORED),
        "seq2seq": lambda: torch.randint(4, 30, mask.shape).masked_fill(~mask.flip(0), IGNORED),
    }[task]()
    return {"input_ids": ids, "attention_mask": mask.long(), "labels": labels}


def save_base(folder, name, texts):
    """A model with no head, and a tokenizer of its family's kind that cuts rare words into pieces."""
    special = ["<unk>", "<pad>", "</s>", "<s>"]
    if name == "bert":
        # WordPieceTrainer gives another vocabulary on every run.
        whole = sorted(set(re.findall(r"\w+|\S", " ".join(texts).lower())))
        letters = sorted(set("".join(whole)))
        pieces = dict.fromkeys([*special, *letters, *whole, *(f"##{letter}" for letter in letters)])
        backend = Tokenizer(
            models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="<unk>")
        )
        backend.add_special_tokens(special)
        backend.normalizer, backend.pre_tokenizer = (
            normalizers.BertNormalizer(),
            pre_tokenizers.BertPreTokenizer(),
        )
        backend.decoder = decoders.WordPiece()
    else:
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            decoders.ByteLevel(),
        )
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet, show_progress=False)
        backend.train_from_iterator(texts, trainer)
    if name != "gpt2":
        marks = [("<s>", 3), ("</s>", END)]
        backend.post_processor = processors.TemplateProcessing(
            "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", marks
        )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        unk_token="<unk>",
        eos_token="</s>",
        bos_token="<s>",
        pad_token=None if name == "gpt2" else "<pad>",
        model_input_names=["input_ids", *["token_type_ids"] * (name == "bert"), "attention_mask"],
    )
    tokenizer.save_pretrained(folder)
    model(name, words=len(tokenizer), initializer_range=0.05).base_model.save_pretrained(folder)
    return str(folder)
