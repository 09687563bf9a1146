"""The commands that both sources run, and the moments at which the released one is killed.

A command reads its inputs from the working folder and writes to `runs/NAME`, so that both sources see the
same arguments. Both find the released source's killed runs in `killed/NAME`.
"""

from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

SIZES = {"embedding_size": 8, "hidden_size": 4, "batch_size": 16, "epochs": 2, "device": "cpu"}
SMALL = SIZES | {"learning_rate": 0.05, "embedding_learning_rate": 0.05}
SEVERAL = {"seeds": 2, "workers": 1}
STUDY = SIZES | SEVERAL | {"trials": 2}
# At the default learning rates only the CNN learns anything in so few steps.
CNN_STUDY = STUDY | {"model": "cnn", "hidden_size": 16, "epochs": 4, "batch_size": 8}
LM = SIZES | {"batch_size": 4, "learning_rate": 0.1}
SPACED_STUDY = STUDY | {"space": "space.toml", "hidden_size": None, "audit_rows": 3}
FINE_TUNING = {"model": "base", "epochs": 3, "learning_rate": 0.02, "device": "cpu"}
CERTIFIED = {"model": "cnn", "defence": "certified", "substitutes": "table.json"}
TEXT = "A superb film with a dull plot and a fine ending."
WRITERS = ("train", "compare", "study", "attack", "lm train", "lm compare", "lm study")


@dataclass(frozen=True)
class Case:
    """A command line. Its folder starts as a copy of the finished case that it `extends`, if any."""

    name: str
    words: str
    options: dict = field(default_factory=dict)
    extends: str | None = None
    slow: bool = False

    @property
    def command(self):
        return " ".join(self.words.split()[: 2 if self.words.startswith("lm ") else 1])

    @property
    def out(self):
        return f"runs/{self.name}" if self.command in WRITERS else None

    @property
    def arguments(self):
        arguments = [*self.words.split(), "--json"]
        for name, given in ({"out": self.out} | self.options).items():
            for value in given if isinstance(given, list) else [given]:
                if value is not None:
                    arguments += [flag(name), str(value)]
        return arguments

    @property
    def needs(self):
        """The names of the earlier cases whose folders this one reads."""
        return (self.reads("runs") | {self.extends}) - {None, self.name}

    @property
    def hf(self):
        return self.options.get("model") == "base" or any(CASES[name].hf for name in self.needs)

    def reads(self, folder):
        """Return the names of what the arguments mention in that folder."""
        paths = [PurePosixPath(word).parts for word in self.arguments]
        return {parts[1] for parts in paths if parts[0] == folder}

    def changed(self, **options):
        return replace(self, options=self.options | options)


@dataclass(frozen=True)
class Kill:
    """The moment just after a case has stored something that matches `after` for the `count`th time.

    `after` is a pattern for a file's path, or `trial` for a row of a study's database.
    """

    name: str
    case: str
    after: str
    count: int = 1
    slow: bool = False


def flag(name):
    return "--" + name.replace("_", "-")


def by_name(*entries):
    return {entry.name: entry for entry in entries}


def attack(name, model, *, slow=False, **options):
    return Case(name, f"attack runs/{model} reviews.csv", {"limit": 12, "device": "cpu"} | options, slow=slow)


KILLS = by_name(
    Kill("train-after-an-epoch", "train-lstm", "checkpoint.safetensors"),
    Kill("train-with-augmentation", "train-augment", "checkpoint.safetensors", 2),
    Kill("train-with-certificates", "train-certified", "checkpoint.safetensors"),
    Kill("train-during-pretraining", "train-pretraining", "pretraining/checkpoint.safetensors", slow=True),
    Kill("train-after-pretraining", "train-pretraining", ".work/checkpoint.safetensors"),
    Kill("train-during-fine-tuning", "train-hf", "checkpoint.safetensors", slow=True),
    Kill("compare-within-a-fit", "compare", "noise-1/checkpoint.safetensors"),
    Kill("compare-after-the-last-fit", "compare", "nbsvm/outcome.json"),
    Kill("compare-with-a-defence", "compare-defence", "adversarial-1/checkpoint.safetensors", slow=True),
    Kill("study-in-the-search", "study", "trial", 4),
    Kill("study-in-the-final-fits", "study", "checkpoint.safetensors", 7),
    Kill("study-of-two-objectives", "study-objectives", "checkpoint.safetensors", 7, slow=True),
    Kill("lm-train-after-an-epoch", "lm-train", "checkpoint.safetensors"),
    Kill("lm-compare-within-a-fit", "lm-compare", "adversarial-1/checkpoint.safetensors"),
    Kill("lm-study-in-the-search", "lm-study", "trial", 4, slow=True),
    Kill("lm-study-in-the-final-fits", "lm-study", "checkpoint.safetensors", 7, slow=True),
    Kill("attack-after-a-batch", "attack-network", ".work/*.json"),
)

CASES = by_name(
    Case("inspect", "inspect reviews.csv"),
    Case("train-lstm", "train reviews.csv", SMALL),
    Case("train-cnn", "train reviews.csv", SMALL | {"model": "cnn", "objective": "pgd", "steps": 2}),
    Case("train-defaults", "train reviews.csv", {"epochs": 1, "device": "cpu"}),
    Case(
        "train-config",
        "train reviews.csv",
        {"config": "settings.toml", "test": "held-out.csv", "seed": 3, "device": "cpu"},
    ),
    Case("train-augment", "train reviews.csv", SMALL | {"defence": "augment", "epochs": 3}),
    Case("train-triplet", "train reviews.csv", SMALL | {"defence": "triplet"}),
    Case("train-certified", "train reviews.csv", SMALL | CERTIFIED),
    Case("train-vat", "train reviews.csv", SMALL | {"objective": "vat", "unlabelled": "corpus.txt"}),
    Case("train-pretraining", "train reviews.csv", SMALL | {"pretraining": "lm"}),
    Case("train-poster", "train reviews.csv", {"preset": "poster", "epochs": 1, "device": "cpu"}),
    Case("train-macro-f1", "train imbalanced.csv", SMALL | {"metric": "macro-f1", "epochs": 3}),
    Case("train-hf", "train reviews.csv", FINE_TUNING | {"epochs": 8, "learning_rate": 0.01}, slow=True),
    Case("compare", "compare reviews.csv", SMALL | SEVERAL | {"strength": 0.5, "audit_rows": 12}),
    Case(
        "compare-defence",
        "compare reviews.csv",
        SMALL | SEVERAL | CERTIFIED | {"objective": "none", "audit_rows": 4},
    ),
    Case(
        "compare-macro-f1",
        "compare imbalanced.csv",
        SMALL | SEVERAL | {"metric": "macro-f1", "objective": "fgsm", "audit_rows": 0},
        slow=True,
    ),
    Case("compare-hf", "compare reviews.csv", FINE_TUNING | SEVERAL | {"audit_rows": 3}, slow=True),
    Case("study", "study reviews.csv", SPACED_STUDY),
    Case(
        "study-extended",
        "study reviews.csv",
        SPACED_STUDY | {"trials": 3},
        extends="study",
        slow=True,
    ),
    Case(
        "study-objectives",
        "study reviews.csv",
        CNN_STUDY | {"objectives": ["fgm", "vat"], "audit_rows": 0},
        slow=True,
    ),
    Case("study-robust", "study reviews.csv", CNN_STUDY | {"select": "robust", "audit_rows": 8}, slow=True),
    Case(
        "study-defence",
        "study reviews.csv",
        STUDY | CERTIFIED | {"objective": "none", "audit_rows": 3},
        slow=True,
    ),
    Case("study-report", "study-report runs/study"),
    Case("study-report-midway", "study-report killed/study-in-the-search"),
    Case("lm-train", "lm train corpus.txt", LM),
    Case("lm-compare", "lm compare corpus.txt", LM | SEVERAL),
    Case("lm-compare-advsoft", "lm compare corpus.txt", LM | SEVERAL | {"objective": "advsoft"}),
    Case("lm-study", "lm study corpus.txt", STUDY | LM, slow=True),
    Case("lm-score", "lm score runs/lm-train held-out.csv", {"device": "cpu"}),
    Case("train-init", "train reviews.csv", SMALL | {"init": "runs/lm-train"}),
    # An attack stores its work after every 128 texts.
    attack("attack-network", "train-lstm", limit=140, attack="hotflip", substitutes="table.json"),
    attack("attack-auto", "train-cnn"),
    attack("attack-pwws", "train-lstm", attack="pwws", preset="paper"),
    attack("attack-genetic", "train-cnn", attack="genetic", preset="paper", max_queries=200, seed=1),
    attack("attack-typos", "train-lstm", attack="beam", substitutes="typos", target="bad", protect="dull"),
    attack("attack-nbsvm", "compare/nbsvm", attack="greedy", substitutes=["wordnet", "typos"]),
    attack("attack-hf", "train-hf", preset="paper", slow=True),
    Case(
        "certify",
        "certify runs/train-certified reviews.csv",
        {"substitutes": "table.json", "limit": 40, "device": "cpu"},
    ),
    Case("explain", "explain runs/train-lstm", {"text": TEXT, "strength": 1, "device": "cpu"}),
    Case(
        "explain-with-a-language-model",
        "explain runs/train-cnn",
        {"text": TEXT, "objective": "fgsm", "language_model": "runs/lm-train", "device": "cpu"},
    ),
    Case("predict", "predict runs/train-cnn held-out.csv", {"device": "cpu"}),
    Case("predict-nbsvm", "predict runs/compare/nbsvm", {"text": [TEXT, "Awful."], "device": "cpu"}),
)

# Each has the case that trains it and its folder.
PICKLED_MODELS = {
    "lstm": ("train-lstm", "runs/train-lstm"),
    "cnn": ("train-cnn", "runs/train-cnn"),
    "defended-cnn": ("train-certified", "runs/train-certified"),
    "nbsvm": ("compare", "runs/compare/nbsvm"),
    "fine-tuned": ("train-hf", "runs/train-hf"),
}
PICKLED_OBJECTIVES = {
    "Objective": {"alpha": 0.3},
    "FGM": {"strength": 0.1},
    "FGSM": {"epsilon": 0.05},
    "PGD": {"steps": 2},
    "FreeLB": {"steps": 2},
    "VAT": {"strength": 0.1},
    "SMART": {"consistency": 2.0},
    "IAdvT": {"exclude": (0,)},
    "Noise": {"norm": "sign"},
}
