"""What `serve` returns."""

from pathlib import Path

from unhorse.report.blocks import Blocks, Text
from unhorse.report.result import Result


class Serving(Result):
    url: str
    """Where it answered."""
    requests: int
    """The number of requests for predictions that it answered."""
    texts: int
    """The number of texts in those."""
    refused: dict[int, int]
    """The number of those that it refused, by status."""

    def blocks(self, out: Path | None) -> Blocks:
        yield Text(f"Stopped. Requests answered: {self.requests:,}. Texts: {self.texts:,}.")
        if self.refused:
            counts = (f"{count:,} with status {status}" for status, count in sorted(self.refused.items()))
            yield Text(f"Refused: {', '.join(counts)}.")
