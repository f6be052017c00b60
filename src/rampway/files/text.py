"""From a path to clean text, whichever editor saved the file."""

import codecs
import re
import stat
from pathlib import Path

from rampway.errors import Problem, Refused

MAX_BYTES = 16 * 1024 * 1024

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Without a mark, the zero bytes of the first character tell, as in YAML 1.2, section 5.2.
_ZEROS = (
    (re.compile(rb"\0\0\0[^\0]"), "utf-32-be"),
    (re.compile(rb"[^\0]\0\0\0"), "utf-32-le"),
    (re.compile(rb"\0[^\0]"), "utf-16-be"),
    (re.compile(rb"[^\0]\0"), "utf-16-le"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def read_text(path: Path, *, limit: int = MAX_BYTES) -> str:
    return decode(read_bytes(path, limit=limit), str(path))


def read_bytes(path: Path, *, limit: int = MAX_BYTES) -> bytes:
    file = str(path)
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise Refused(Problem("This is a folder, not a file.", "Name a file in it.", file))
        with path.open("rb") as stream:
            raw = stream.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise Refused(Problem("The file does not exist.", "Check its path.", file)) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refused(Problem(f"The file cannot be read: {cause}.", file=file)) from None
    if len(raw) > limit:
        raise too_large(file, limit)
    return raw


def decode(raw: bytes, file: str) -> str:
    """Text without a byte order mark, every line ending in a bare line feed."""
    encoding = _encoding(raw)
    try:
        text = _clean(raw.decode(encoding))
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and b"\0" in raw:
            raise _binary(file) from None
        line = _clean(raw[: error.start].decode(encoding)).count("\n") + 1
        cause = f"The text is not {encoding.upper()} (byte 0x{raw[error.start]:02X})."
        raise Refused(Problem(cause, "Save the file as UTF-8.", file, line)) from None
    if "\0" in text:
        raise _binary(file)
    if found := _CONTROL.search(text):
        cause = f"The control character U+{ord(found[0]):04X} is not text."
        cure = "Remove it, or check that this is not a binary file."
        raise Refused(Problem(cause, cure, file, text.count("\n", 0, found.start()) + 1))
    return text


def too_large(file: str, limit: int) -> Refused:
    return Refused(Problem(f"The file is larger than the limit of {limit:,} bytes.", file=file))


def _encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    return next((encoding for zeros, encoding in _ZEROS if zeros.match(raw)), "utf-8")


def _clean(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _binary(file: str) -> Refused:
    return Refused(Problem("This is a binary file, not text.", "Name a YAML or JSON file.", file))
