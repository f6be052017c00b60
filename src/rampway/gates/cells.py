"""Counts and times as spreadsheets write them. A whole column decides what one cell leaves open."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import Decimal

MAX_COUNT = 10**14

_SPACERS = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = re.compile(r"[-+]?(?:\d+|[\d,]+(?=\.)|[\d.]+(?=,))([.,])\d+(?:e[-+]?\d+)?", re.I)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_DAYS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y"),
)
_DOTTED_CLOCK = re.compile(r"(?<=\s)\d\d?\.\d\d(?:\.\d\d)?$")  # after a date, as in Finland
_SERIAL = re.compile(r"\d{5}[.,]\d{4,}")  # a date cell shown as a number: days since 1900


class CountReader:
    """Reads whole numbers in the style that a file's cells share."""

    def __init__(self, cells: Sequence[str]) -> None:
        plain = [cell for cell in cells if not _GROUPED.fullmatch(cell)]
        self._decimal_marks = {found[1] for cell in plain if (found := _DECIMAL.fullmatch(cell))}
        digits = [len(cell) for cell in plain if cell.isdecimal()]
        self._groups = bool(self._decimal_marks) or 0 < max(digits, default=0) <= 3

    def __call__(self, cell: str) -> int:
        """Raises ValueError with the cause."""
        if not cell:
            raise ValueError("The cell is empty.")
        text = _SPACERS.sub("", cell.removeprefix("'"))
        if (found := _GROUPED.fullmatch(text)) and found[1] not in self._decimal_marks:
            if not self._groups and (found[1] == "." or text.endswith("000")):
                raise ValueError(f"{cell!r} could hold a decimal mark or a thousands separator.")
            return int(text.replace(found[1], ""))
        return whole_number(text)


def whole_number(cell: str) -> int:
    for group, mark in (",.", ".,"):
        digits = rf"(?:\d+|\d{{1,3}}(?:\{group}\d{{2,3}})*\{group}\d{{3}})"
        number = rf"[-+]?{digits}(?:\{mark}\d*)?(?:[eE][-+]?\d{{1,2}})?"
        # A lone mark is a decimal one here: callers have already taken out thousands separators.
        lone = cell.count(group) == 1 and mark not in cell
        if len(cell) <= 40 and not lone and re.fullmatch(number, cell):
            value = Decimal(cell.replace(group, "").replace(mark, "."))
            if value < 0:
                raise ValueError(f"{cell!r} is negative.")
            if value > MAX_COUNT:
                raise ValueError(f"{cell!r} is too large.")
            if value % 1:
                raise ValueError(f"{cell!r} is not a whole number.")
            return int(value)
    raise ValueError(f"{cell[:40]!r} is not a number.")


def clock_readers(cells: Sequence[str]) -> list[Callable[[str], float]]:
    """Each way to turn the column's first cell into seconds. Readers raise ValueError."""
    numbers = CountReader(cells)

    def numbered(cell: str) -> float:
        value = numbers(cell)
        if value >= 10**12:  # Unix time in milliseconds
            return value / 1000
        return value if value >= 10**9 else value * 60

    def iso(cell: str) -> float:
        moment = datetime.fromisoformat(cell.removesuffix(" UTC"))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    def written(day: str) -> Callable[[str], float]:
        def read(cell: str) -> float:
            text = _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), cell)
            text = re.sub(r"(?i)([ap])\.\s?m\.", r"\1m", text)
            words = " ".join(re.sub(r"[-/.,]|\bat\b", " ", text).split())
            for clock in _CLOCKS:
                try:
                    form = f"{day} {clock}".strip()
                    return datetime.strptime(words, form).replace(tzinfo=UTC).timestamp()
                except ValueError:
                    continue
            raise ValueError(cell)

        return read

    def serial(cell: str) -> float:
        if not re.fullmatch(r"\d{5}(?:[.,]\d+)?", cell):
            raise ValueError(cell)
        return float(cell.replace(",", ".")) * 86400

    readers: list[Callable[[str], float]] = [numbered]
    if ":" in cells[0] or _DOTTED_CLOCK.search(cells[0]):
        readers = [iso, *map(written, (*_DAYS, ""))]
    elif any(_SERIAL.fullmatch(cell) and not cell.endswith("0000") for cell in cells):
        readers = [serial]
    return [reader for reader in readers if _reads(reader, cells[0])]


def _reads(reader: Callable[[str], float], cell: str) -> bool:
    try:
        reader(cell)
    except ValueError:
        return False
    return True
