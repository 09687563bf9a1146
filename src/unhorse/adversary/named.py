"""The objectives that have a name, with their defaults."""

from unhorse.adversary.objectives import FGM, OBJECTIVES, LazyFGM, Objective
from unhorse.adversary.weights import AWP, SAM

NAMED_OBJECTIVES: dict[str, Objective] = {
    **{name: kind() for name, kind in OBJECTIVES.items()},
    "lazyfgm": LazyFGM(),
    "awp": AWP(),
    "sam": SAM(),
    "fgm+awp": AWP(embeddings=FGM()),
    "fgm+sam": SAM(embeddings=FGM()),
}
