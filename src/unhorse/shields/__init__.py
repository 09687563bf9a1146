"""Read a text as its reader would, in front of any scorer."""

import os
from pathlib import Path

SHIELD, BEHIND = "shield.json", "behind"


def is_shield(folder: Path) -> bool:
    """Say whether a folder holds a shield. This is here so that asking imports nothing else."""
    return os.path.isfile(folder / SHIELD)  # noqa: PTH113 (It is false for a name that is too long.)


def bare_folder(folder: Path) -> Path:
    """Return the folder of the model itself, where this one is a shield that holds it."""
    return folder / BEHIND if is_shield(folder) and (folder / BEHIND).is_dir() else folder
