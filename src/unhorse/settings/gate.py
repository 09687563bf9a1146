"""The settings that make an audit a gate."""

from typing import ClassVar

from unhorse.settings.types import Options, Share


class GateSettings(Options):
    """The bars that an audit must clear. They change none of its figures."""

    group: ClassVar = "As a gate"

    fail_under: Share | None = None
    """Fail if the accuracy or recall under attack is below this fraction, or false alarms are too many."""
    max_false_alarms: Share | None = None
    """Fail above this share of false alarms. By default it follows the threshold's rate, or is 0.05."""
