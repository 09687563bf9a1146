"""An export as a model like any other, which needs no torch."""

import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.victim import Victim
from unhorse.errors import UnhorseError
from unhorse.files import read_versioned, user_path, write_atomically
from unhorse.models.export.integers import needs_rewriting, rewritten
from unhorse.models.export.layout import CONFIG, GRAPH, TOKENIZER
from unhorse.models.export.session import Session
from unhorse.models.storage import reading_model, staged
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, REGRESSION
from unhorse.settings.types import Share
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.task import Task, task_in
from unhorse.text.texts import Columns, Pair, Text, as_texts

FORMAT = 1
_QUERIES, _QUERIES_WITH_ATTENTION = 5000, 2000


class _Config(BaseModel):
    classes: list[str]
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    target: str | None = None
    inputs: list[str]
    pairs: bool
    task: str = CLASSIFICATION
    thresholds: list[Share] | None = None
    labels: dict[str, float | None] = {}
    """The mean, the scale and the tolerance of a regression's labels."""
    false_alarms: Share | None = None
    text_columns: Annotated[Columns, Field(max_length=2)] | None = None
    crc32: int | None = None

    def columns(self) -> Columns:
        """Without their names, a transformer that reads pairs may be one from elsewhere, which reads both."""
        if self.text_columns is not None:
            return self.text_columns
        if not self.pairs:
            return ["text"]
        return [] if "attention_mask" in self.inputs else ["first", "second"]


@dataclass(frozen=True)
class Exported:
    session: Session
    classes: list[str]
    task: Task
    text_columns: Columns
    pairs: bool
    """Whether it reads sentence pairs. A model from elsewhere may read single texts too."""
    threshold: float | None = None
    target: str | None = None
    false_alarms: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.target not in self.classes:
            raise ValueError(f"the threshold is for {self.target!r}, which is none of the classes")
        if {self.session.width, len(self.thresholds or self.classes)} != {len(self.classes)}:
            raise ValueError(f"the classes and thresholds in {CONFIG} do not fit the graph's outputs")

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = read_versioned(folder / CONFIG, FORMAT)
        with reading_model(folder, Exception):  # The libraries raise nothing narrower.
            config, graph = _Config.model_validate(stored), (folder / GRAPH).read_bytes()
            if config.crc32 not in (None, zlib.crc32(graph)):
                raise ValueError(f"{GRAPH} is not the file that was exported")
        is_misread = needs_rewriting(graph, folder)
        with reading_model(folder, Exception):
            fields = {MULTI_LABEL: {"thresholds": config.thresholds}, REGRESSION: config.labels}
            return cls(
                Session(rewritten(graph) if is_misread else graph, (folder / TOKENIZER).read_bytes()),
                config.classes,
                task_in({"task": {"name": config.task, **fields.get(config.task, {})}}),  # type: ignore[dict-item]
                config.columns(),
                config.pairs,
                config.threshold,
                config.target,
                config.false_alarms,
            )

    @property
    def thresholds(self) -> list[float] | None:
        if not isinstance(self.task, MultiLabel):
            return None
        return list(map(float, self.task.thresholds_for(len(self.classes))))

    def probabilities(self, texts: Sequence[Text]) -> Floats:
        written = as_texts(texts, self.text_columns)
        if not self.pairs and any(isinstance(text, Pair) for text in written):
            raise UnhorseError("This export reads single texts, and no sentence pairs.")
        return self.session.outputs(written)

    def victim(self) -> Victim:
        """A graph has no gradient, so an attacker can only query it."""
        queries = _QUERIES_WITH_ATTENTION if "attention_mask" in self.session.inputs else _QUERIES
        return Victim(self.probabilities, task=self.task, is_foreign=False, default_queries=queries)

    def files(self) -> dict[str, bytes]:
        """Return the content of each file, the config last."""
        config = _Config(
            classes=self.classes,
            threshold=self.threshold,
            target=self.target,
            inputs=self.session.inputs,
            pairs=self.pairs,
            task=self.task.name,
            thresholds=self.thresholds,
            labels=vars(self.task) if self.task.name == REGRESSION else {},
            false_alarms=self.false_alarms,
            text_columns=self.text_columns,
            crc32=zlib.crc32(self.session.graph),
        )
        written = json.dumps({"format": FORMAT, **config.model_dump()}, indent=2).encode()
        return {GRAPH: self.session.graph, TOKENIZER: self.session.tokenizer, CONFIG: written}

    def save(self, folder: str | os.PathLike[str]) -> None:
        with staged(user_path(folder), overwrite=False) as staging:
            for name, content in self.files().items():
                write_atomically(staging / name, content)
