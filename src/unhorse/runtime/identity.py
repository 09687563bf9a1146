"""What makes a run the same run, as `run.json` stores it.

The keys are `command`, `hash.NAME` for an input, `setting.NAME` for a setting, `commit.NAME` for a hub model,
and in a study `unit` and `space.ARM`. They are never shown, so messages can be reworded freely.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unhorse.errors import option
from unhorse.settings.space import Range, own_name
from unhorse.settings.types import Options

_SUBJECTS = {
    "command": "the command",
    "unit": "the budget's unit",
    "hash.data": "the hash of the data",
    "hash.corpus": "the hash of the corpus",
    "hash.victim": "the hash of the model",
    "hash.answers": "the hash of the model's answers",
    "hash.groups": "the hash of the rows' groups, as `--group-column` and near-duplicates make them,",
}


@dataclass(frozen=True)
class Identity:
    values: Mapping[str, object]
    defaults: frozenset[str] = frozenset()
    """The keys of settings that the user left alone. A run from before one existed still matches."""

    @classmethod
    def of(
        cls,
        command: str,
        hashes: Mapping[str, object],
        settings: Mapping[str, object],
        options: Options,
        others: Mapping[str, object] = {},
    ) -> "Identity":
        """`settings` has the values that the run uses, and `options` those that the user gave."""
        fields = type(options).model_fields
        changed = {
            name for name in fields.keys() & settings if getattr(options, name) != fields[name].default
        }
        return cls(
            {
                "command": command,
                **{f"hash.{name}": digest for name, digest in hashes.items()},
                **{f"setting.{name}": value for name, value in settings.items()},
                **others,
            },
            # The groups follow from the data and a setting, so a record without them loses little.
            frozenset(["hash.groups", *(f"setting.{name}" for name in settings.keys() - changed)]),
        )

    def with_commits(self, commits: Mapping[str, str]) -> "Identity":
        """Add the commits of hub models. A stored run that has none for a model still matches."""
        return self.with_optional({f"commit.{name}": commit for name, commit in commits.items()})

    def with_optional(self, values: Mapping[str, object]) -> "Identity":
        """Add values that count as a difference only where the stored run has them too."""
        return Identity({**self.values, **values}, self.defaults.union(values))

    def differences(self, stored: Mapping[str, object]) -> list[str]:
        """Describe how this run differs from the stored one."""
        known = [key for key in self.values if key in stored or key not in self.defaults]
        changed = [key for key in known if stored.get(key) != self.values[key]]
        changed.sort(key=lambda key: key == "hash.groups")  # They follow from the data and a setting.
        if changed and changed[0].startswith("setting."):
            causes = [key for key in changed if key.startswith("setting.")]
        else:
            causes = changed[:1]  # Other data or another command changes defaults too, which would bury it.
        return [_change(key, stored.get(key), self.values[key]) for key in causes]


def _change(key: str, before: Any, now: Any) -> str:
    kind, _, name = key.partition(".")
    subject = _SUBJECTS.get(key) or _subject(kind, name)
    if kind == "space" and before is not None:
        setting = next(one for one in before | now if before.get(one) != now.get(one))
        subject, before, now = f"{setting} in {subject}", before.get(setting), now.get(setting)
        before, now = (Range(**span) if isinstance(span, dict) else span for span in (before, now))
    return f"{subject} was {_shown(before)}, now {_shown(now)}"


def _subject(kind: str, name: str) -> str:
    return {
        "commit": f"the hub's commit of {name}",
        "hash": f"the hash of {option(name)}",
        "setting": option(name),
        "space": f"the space of the {own_name(name)} arm",
    }[kind]


def _shown(value: object) -> object:
    return "not given" if value is None else value
