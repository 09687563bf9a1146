import unhorse
from unhorse.cli.shared import Data, Encoding, Json, LabelColumn, TextColumn, emit
from unhorse.report.terminal import show_inspection


def inspect(
    data: Data,
    /,
    *,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = "utf-8",
    json: Json = False,
) -> None:
    """Show what is read from a file: columns, classes and skipped rows.

    Example: `unhorse inspect reviews.csv`
    """
    result = unhorse.inspect(data, text_column=text_column, label_column=label_column, encoding=encoding)
    emit(result, show_inspection(result), json=json)
