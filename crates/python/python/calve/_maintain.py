"""Many tables at once."""

from typing import Unpack

from calve import _native, _options
from calve._errors import CalveError
from calve._flags import flags
from calve._results import Report, checked


def maintain(*patterns: str, **options: Unpack[_options.Maintain]) -> "MaintenancePlan":
    """Previews expiring, merging and, where the `policy` file asks, sweeping many tables.

    `patterns` are globs over `namespace.table`. A table that fails does not stop the others: the
    exception comes at the end, and its `report` has them all. If a preview raises and the other
    tables should still be maintained, call `apply` on that `report`.
    """
    arguments = [*flags(options, _options.Maintain), "--", *patterns]
    try:
        return MaintenancePlan(checked(_native.run(["maintain", *arguments], None)), arguments)
    except CalveError as error:
        error.report = error.report and MaintenancePlan(error.report, arguments)
        raise


class MaintenancePlan(Report):
    """What `maintain` would do. Nothing has changed yet."""

    def __init__(self, preview: Report, arguments: list[str]) -> None:
        super().__init__(preview._text, preview._fields)
        self._arguments = arguments

    def apply(self) -> Report:
        """Maintains the tables. It decides afresh, so it may do more than the preview showed."""
        return checked(_native.run(["maintain", "--yes", *self._arguments], None))
