"""The options of `unhorse export` and `unhorse serve`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from unhorse.errors import UnhorseError
from unhorse.settings.commands import Behind, Model, Out
from unhorse.settings.data import Input, TextOptions
from unhorse.settings.experiment import DeviceOptions
from unhorse.settings.training import TargetName
from unhorse.settings.types import Count, default


class ExportOptions(TextOptions):
    """Write a model or a shield as ONNX, to serve it without torch.

    Example: unhorse export run/adversarial --out served/
    """

    model: Model = Field(
        kw_only=False, description="A model's folder, a shield's, a Hugging Face classifier or an export."
    )
    out: Out = Field(kw_only=False, description="A new or empty folder for the model and its tokenizer.")
    no_shield: bool = False
    """Write only the model behind a shield, at its own threshold, for onnxruntime and tokenizers alone."""
    int8: bool = False
    """Store the large matrices in 8 bits. It needs --data."""
    data: Input = None
    """Texts like those to be served, on which --int8 checks the decisions and sets the threshold again."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Flag a text while the probability that it is not of the target class is at least this."""
    target: TargetName = default(None)
    """The harmless class, for a --threshold on a model that has none."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.int8 and self.data is None:
            raise UnhorseError(
                "An int8 export needs `--data`: a few hundred texts like those to be served, on which its "
                "decisions are checked. They need no labels."
            )
        if self.data is not None and not self.int8:
            raise UnhorseError("`--data` is for an int8 export. Leave it out.")
        if self.target is not None and self.threshold is None:
            raise UnhorseError("`--target` is for `--threshold`. Give both, or neither.")
        return self


class ServeOptions(DeviceOptions):
    """Answer HTTP requests with a model, a shield or an export.

    Example: unhorse serve served/ --port 8080
    """

    model: Model = Field(
        kw_only=False, description="An export, a model's folder, a shield's or a Hugging Face classifier."
    )
    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. With 0.0.0.0 other machines can call it, and it asks for no password."""
    port: Annotated[int, Field(ge=0, lt=2**16)] = 8080
    """The port to listen on. With 0, any free one."""
    max_bytes: Count = 2**18
    """The largest body of a request. A larger one gets status 413."""
    max_texts: Count = 256
    """The most texts in one request. More get status 413."""
    max_queue: Count = 128
    """The most requests that may be under way. A further one gets status 503."""
    behind: Behind = None
