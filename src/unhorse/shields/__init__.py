"""Read a text as its reader would, in front of any scorer."""

import os
from pathlib import Path

SHIELD = "shield.json"


def is_shield(folder: Path) -> bool:
    """Say whether a folder holds a shield. This is here so that asking imports nothing else."""
    return os.path.isfile(folder / SHIELD)  # noqa: PTH113 (It is false for a name that is too long.)
