"""An audit that ran out of time: what is left for its harmless side, and what a reader should know."""

import math

from unhorse.audit.harmless.alarms import FEWEST_QUERIES
from unhorse.audit.outcomes import Outcomes
from unhorse.audit.scheduling.clock import Clock
from unhorse.notes import Note
from unhorse.settings.types import listed

_DEARER = (
    2  # A harmless text spends a threat's whole budget and is never screened, so its queries take longer.
)


def queries_in_time(outcomes: Outcomes, clock: Clock) -> float:
    """Return how many harmless texts can still meet the threats, at the speed of the searches."""
    asked = sum(one.queries for name, own in outcomes.attempts.items() for one in own if one.threat == name)
    fitting = clock.left() * asked / max(clock.spent, 1e-9) / _DEARER
    return max(fitting, 2 * FEWEST_QUERIES * len(outcomes.threats))


def time_notes(outcomes: Outcomes, wanted: int, clock: Clock, *, is_kept: bool) -> list[Note]:
    """The audit `wanted` so many texts. If its folder `is_kept`, the same command can go on from there."""
    reached = len(outcomes.rows)
    sampled = {name: sum(one.in_sample for one in own) for name, own in outcomes.attempts.items()}
    share = sum(sampled.values()) / (wanted * len(sampled))
    enough = math.ceil(max(clock.spent / 60 / share, clock.minutes + 1))
    sample = f"a random {reached:,} of the {wanted:,} texts" if reached < wanted else "every text"
    more = "The same command with more --minutes goes on from here."
    if not is_kept:
        more = "For more, give more --minutes, and an --out from which a later run can go on."
    notes = [
        Note(
            "out_of_time",
            f"--minutes {clock.minutes:g} was enough for {sample}. {more} The whole audit may take about "
            f"{enough:,} minutes.",
        )
    ]
    if fewer := [f"{name} ({count:,})" for name, count in sampled.items() if count < reached]:
        sentence = (
            f"Some threats were measured on fewer texts, since their intervals were already narrow: "
            f"{listed(fewer, 'and')}. The worst case still covers every threat."
        )
        notes.append(Note("fewer_texts", sentence))
    return notes
