from typing import Annotated, Literal

from cyclopts import Parameter

import unhorse
from unhorse.cli.shared import Data, Device, Encoding, Json, LabelColumn, LabelMap, TextColumn, emit
from unhorse.report.terminal import show_certification

Several = Annotated[list[str] | None, Parameter(json_list=False)]


def certify(
    model: str,
    data: Data,
    /,
    *,
    limit: int | None = None,
    substitutes: Several = None,
    preset: Literal["strict", "paper"] = "strict",
    protect: Several = None,
    seed: int = 0,
    label_map: LabelMap = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = "utf-8",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Prove on which texts a CNN stays right, whichever of their words are swapped.

    Example: `unhorse certify model/ test.csv --limit 1000`

    Parameters
    ----------
    model
        A built-in CNN, best trained with --defence certified.
    limit
        Certify a seeded random sample of this many rows. By default, all.
    substitutes
        As for attack; by default wordnet. May be repeated.
    preset
        As for attack.
    protect
        A word that must stay, in any case. May be repeated.
    seed
        Seeds the sample.
    """
    result = unhorse.certify(
        model,
        data,
        limit=limit,
        substitutes=substitutes,
        preset=preset,
        protect=protect,
        seed=seed,
        label_map=label_map,
        text_column=text_column,
        label_column=label_column,
        encoding=encoding,
        device=device,
    )
    emit(result, show_certification(result), json=json)
