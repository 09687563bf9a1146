"""What a command returns: a record that gives its report as blocks, and its tables as data frames."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from unhorse.errors import UnhorseError
from unhorse.report.blocks import Blocks
from unhorse.report.page import notebook_element
from unhorse.results import Record


class Result(Record):
    main_table: ClassVar[str] = ""
    """The table that `to_frame` gives by default. Without one, it gives the result's figures as one row."""
    index_name: ClassVar[str | None] = None
    """What the keys of the main table are."""

    @abstractmethod
    def blocks(self, out: Path | None) -> Blocks:
        """Yield the report, with the answer first. `out` is where the command wrote, if anywhere."""

    def files(self) -> dict[str, Callable[[], str]]:
        """Map the name of each file that lies beside the page to a function that gives its text."""
        return {}

    def tables(self) -> dict[str, list[Any] | dict[Any, Any]]:
        """Return the rows of each table that `to_frame` can give, by its name."""
        return {name: value for name, value in self if isinstance(value, list | dict)}

    def to_frame(self, field: str | None = None) -> Any:
        """Return the main table as a pandas data frame, or the list or dict that `field` names."""
        try:
            import pandas
        except ImportError:
            raise UnhorseError("A data frame needs pandas. Install it: pip install pandas") from None
        tables = self.tables()
        if field is None and not tables.get(self.main_table):
            return pandas.DataFrame([flat(self)])
        field = field or self.main_table
        if field not in tables:
            raise UnhorseError(
                f"{type(self).__name__} has no table {field!r}. It has {', '.join(tables) or 'none'}."
            )
        if isinstance(table := tables[field], list):
            return pandas.DataFrame([_columns(row, field) for row in table])
        rows = {key: _columns(row, field) for key, row in table.items()}
        frame = pandas.DataFrame.from_dict(rows, orient="index")
        return frame.rename_axis(self.index_name if field == self.main_table else None)

    def _repr_html_(self) -> str:
        return notebook_element(self.blocks(None))


def flat(record: Record | Mapping[str, Any], prefix: str = "") -> dict[str, object]:
    """Return a record's single values, with those of its parts under names such as `difference_low`."""
    columns: dict[str, object] = {}
    for name, value in dict(record).items():
        if isinstance(value, str | int | float):
            columns[f"{prefix}{name}"] = value
        elif isinstance(value, Record):
            columns |= flat(value, f"{prefix}{name}_")
        elif isinstance(value, Mapping):  # A mapping of records is a table of its own.
            plain = {key: one for key, one in value.items() if not isinstance(one, Record)}
            columns |= flat(plain, f"{prefix}{name}_")
    return columns


def _columns(row: object, name: str) -> dict[str, object]:
    if isinstance(row, Record):
        return flat(row)
    return row if isinstance(row, dict) else {name: row}
