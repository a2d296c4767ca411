"""Between keywords and flags. The command's own parser checks the values."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, timedelta
from numbers import Real

from calve import _options
from calve._errors import UsageError

_KEYWORDS = {name for options in _options.ALL for name in options.__annotations__}
_RENAMED = {"property": "properties", "list": "apply(list=…)"}
# Text in backticks is a command for a shell, and stays one.
_FLAG = re.compile(r"`[^`]*`|(?<![\w/-])--([a-z][a-z-]*)(?: <[A-Z|=]+>)?")


def flags(given: Mapping[str, object], allowed: type) -> list[str]:
    """`given` as flags. `allowed` is one of the classes in `_options`."""
    types, words = allowed.__annotations__, []
    for name, value in given.items():
        if name not in types:
            near = "".join(
                f"; did you mean {it!r}?" for it in difflib.get_close_matches(name, types, 1)
            )
            raise TypeError(f"unexpected keyword argument {name!r}{near}")
        flag = "--property" if name == "properties" else f"--{name.replace('_', '-')}"
        if value is None:
            continue
        # The string "false" must not lift a guard, and True must not pass for 1.
        if (types[name] is bool) != isinstance(value, bool):
            raise TypeError(f"{name} cannot be of type {type(value).__name__}")
        if isinstance(value, bool):
            words += [flag] * value
        else:
            words += (f"{flag}={text}" for text in _texts(name, value))
    return words


def in_keywords(text: str) -> str:
    """A message of the command, with its flags spelt as Python spells them."""

    def keyword(flag: re.Match[str]) -> str:
        name = (flag[1] or "").replace("-", "_")
        return name if name in _KEYWORDS else _RENAMED.get(name, flag[0])

    text = re.sub(
        r"\b([Aa]dd) --yes\b",
        lambda add: "Call apply()" if add[1] == "Add" else "call apply()",
        text,
    )
    return _FLAG.sub(keyword, text.replace("for --yes to do", "for apply() to do"))


def _texts(name: str, value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if isinstance(item, Mapping):  # pyiceberg nests `auth` and `ssl`.
                yield from (f"{key}.{pair}" for pair in _texts(name, item))
            elif item is not None:
                yield f"{key}={str(item).lower() if isinstance(item, bool) else item}"
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        yield from (_text(name, item) for item in value)
    else:
        yield _text(name, value)


def _text(name: str, value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    if isinstance(value, datetime) and value.utcoffset() is None:
        # Python takes it as local time and the command as UTC. East of Greenwich that deletes more.
        raise UsageError(f"{name} has no time zone; give it one, as in datetime.now(UTC)")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if not isinstance(value, str | Real):
        raise TypeError(f"{name} cannot hold a {type(value).__name__}")
    return str(value)
