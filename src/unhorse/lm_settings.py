"""Every setting of language-model training, once: flags, keyword arguments and keys of a --config file."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from unhorse.settings import Count, Dropout, NoiseNorm, Radius, Rate, Seed, Share, Width, check_objective

_TOKEN_BUDGET = 7.5e6
_FEWEST_STEPS = 50  # In an epoch. A short text gets smaller batches instead.


class LMSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    objective: Literal[
        "fgm", "fgsm", "pgd", "freelb", "vat", "smart", "iadvt", "advsoft", "noise", "none"
    ] = "fgm"
    """advsoft perturbs the output vectors, at no cost in time, and the others the inputs. none is vanilla."""
    strength: Radius | None = None
    """The perturbation's size as a share of the vectors that it moves. By default 0.05 for fgm."""
    epsilon: Radius | None = None
    """An absolute size, instead of a strength."""
    alpha: Share | None = None
    """For the objectives with a clean and a perturbed loss, the clean one's weight; by default 0.5."""
    steps: Count | None = None
    """For pgd and freelb; by default 3."""
    consistency: Radius | None = None
    """For vat and smart, the divergence's weight; by default 1."""
    norm: NoiseNorm | None = None
    """Whose step noise is as large as: l2 for fgm's, the default; sign for fgsm's; max for smart's."""
    tokens: Literal["auto", "spaces", "words"] = "auto"
    """spaces keeps tokenised text as it is. words lower-cases and cuts off punctuation. auto picks."""
    vocabulary_size: Count | None = None
    """The most words known. By default 20000, or all of a text that marks its unknown ones."""
    epochs: Count | None = None
    """Passes over the text, during which the rate falls to zero. By default, the more text the fewer."""
    patience: Count = 3
    """Stop after this many epochs without a lower dev perplexity."""
    seed: Seed = 0
    """Seeds the choice of held-out text, and the training."""
    batch_size: Count | None = None
    """Stretches of text read side by side. By default 32; fewer in a short text and 64 in a huge one."""
    window: Count = 35
    """Tokens of each stretch in a step. Gradients reach no further back."""
    sampled_words: Count = 1500
    """About how many words a training step's softmax draws. As many as the vocabulary makes it exact."""
    learning_rate: Rate = 0.01
    """AdamW's highest rate."""
    embedding_learning_rate: Rate | None = None
    """The same for the embedding table. By default, the learning rate."""
    weight_decay: Share = 0.1
    """AdamW's decay."""
    embedding_size: Width = 128
    """The width of a word's vector."""
    hidden_size: Width = 256
    """LSTM units."""
    dropout: Dropout | None = None
    """Dropout before and after the LSTM. By default 0.1, or none for a single pass, which cannot overfit."""

    def check(self) -> Self:
        check_objective(self)
        return self

    def recipe(self, tokens: int, /, **found: object) -> "LMRecipe":
        """With the defaults for a training text of that many `tokens`, and what else was `found` out."""
        epochs = self.epochs or min(20, max(1, round(_TOKEN_BUDGET / tokens)))
        defaults = {
            "epochs": epochs,
            "dropout": 0.1 if epochs > 1 else 0.0,
            "batch_size": min(
                64 if tokens > _TOKEN_BUDGET else 32, max(1, tokens // (self.window * _FEWEST_STEPS))
            ),
            "embedding_learning_rate": self.learning_rate,
        }
        return LMRecipe.model_validate(defaults | self.model_dump(exclude_none=True) | found)


class LMRecipe(LMSettings):
    """The settings that a run really used."""

    epochs: Count
    batch_size: Count
    embedding_learning_rate: Rate
    dropout: Dropout
