"""The settings that make an audit a gate."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import BeforeValidator

from unhorse.settings.audit import ALL
from unhorse.settings.types import Converts, Flag, Options, Share, as_list, default


def _by_threat(given: object) -> dict[str, object]:
    """Read a share, `THREAT=SHARE`, a list of those, or a dict. A bare share is the bar of `all`."""
    if isinstance(given, Mapping):
        return dict(given)
    bars: dict[str, object] = {}
    for one in as_list(given):
        name, _, bar = one.rpartition("=") if isinstance(one, str) else ("", "", one)
        if (name := name.strip() or ALL) in bars:
            raise ValueError(f"It gives {name} two bars")
        bars[name] = bar
    return bars


Bars = Annotated[dict[str, Share], BeforeValidator(_by_threat)]


class GateSettings(Options):
    """The bars that an audit must clear. They change none of its figures."""

    group: ClassVar = "As a gate"

    fail_under: Converts[
        float | Mapping[str, float] | Sequence[float | str] | None, Annotated[Bars | None, Flag(repeats=True)]
    ] = default(None)
    """Fail if the accuracy or recall under attack is below this fraction, or false alarms are too many.
    THREAT=FRACTION gives one threat a bar of its own."""
    max_false_alarms: Share | None = None
    """Fail above this share of false alarms. By default it follows the threshold's rate, or is 0.05."""
