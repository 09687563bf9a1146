"""The settings of language models."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Union, get_args

from unhorse.settings.training import ObjectiveName, TrainingSettings
from unhorse.settings.types import (
    Converts,
    Count,
    Dropout,
    Flag,
    Name,
    Rate,
    Searchable,
    Share,
    Width,
    default,
)

if TYPE_CHECKING:
    import unhorse


class LMSettings(TrainingSettings):
    """The settings of a language model, as the user gave them."""

    group: ClassVar = "Training settings"
    metric: ClassVar = "perplexity"
    optimizer: ClassVar = "adam"

    objective: Converts[
        Union[ObjectiveName, Literal["advsoft"], "unhorse.Objective"],
        Annotated[Name, Flag(choices=(*get_args(ObjectiveName), "advsoft"))],
    ] = default("fgm")
    """advsoft perturbs the output vectors, at no cost in time, and the others the inputs. none is vanilla."""
    tokens: Literal["auto", "spaces", "words"] = "auto"
    """spaces keeps tokenised text as it is. words lower-cases and splits off punctuation. auto picks one."""
    vocabulary_size: Count | None = None
    """The most words that are known. The default is 20000, or all of a text that marks its unknown ones."""
    batch_size: Searchable[Count | None] = None
    """How many stretches of text are read side by side: 32, or fewer in a short text and 64 in a huge one."""
    window: Searchable[Count] = 35
    """The number of tokens of each stretch in a step. Gradients reach no further back."""
    sampled_words: Count = 1500
    """About how many words a training step's softmax draws. As many as the vocabulary makes it exact."""
    learning_rate: Searchable[Rate] = 0.01
    """AdamW's highest learning rate. It falls to zero over the epochs."""
    embedding_learning_rate: Searchable[Rate | None] = None
    """The embedding matrix's highest learning rate. By default it is the same."""
    weight_decay: Searchable[Share] = 0.1
    """AdamW's weight decay."""
    embedding_size: Searchable[Width] = 128
    """The width of a word's vector."""
    hidden_size: Searchable[Width] = 256
    """The number of LSTM units."""
    dropout: Searchable[Dropout | None] = None
    """The dropout before and after the LSTM: by default 0.1, or none for one epoch, which cannot overfit."""


class LMRecipe(LMSettings):
    """The settings that a run really used."""

    epochs: Count
    batch_size: Count
    embedding_learning_rate: Rate
    dropout: Dropout
