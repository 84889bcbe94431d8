"""Turns YAML into a tree of texts that know their line, and gathers the mistakes found in them.

No text is given a type here. Each setting parses its own, so `NO`, `010` and `1.10` stay as they
were written. Variables are expanded when a text is asked for.
"""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

import yaml

from consumer.keys import printable
from consumer.runtime import UsageError

_LONGEST_QUOTE = 80
# YAML adds an indented line to the value above it, so a pasted property can turn up in any value.
_PASTED_CREDENTIAL = re.compile(
    r"(?is)([\s,;][\w.-]{0,80}(?:password|passphrase|secret|token"
    r"|\.(?:key|info|pem|config)))[\s=:].+"
)


class SettingError(Exception):
    """A parser raises this for a value that it does not take. The catcher adds the line."""

    def __init__(self, expected: str, remedy: str = "", *, found: str | None = None) -> None:
        self.expected = expected
        self.remedy = remedy
        self.found = found


@dataclass
class Problems:
    """This gathers the mistakes in a configuration, so that the user sees them all at once."""

    lines: dict[str, int] = field(default_factory=dict)
    """Each message has the number of the line that it is about."""
    unused_sections: tuple[str, ...] = ()
    """The command does not need these, so the variables and files that they name may be absent."""

    def error(self) -> UsageError:
        """Returns an error that has one line for each mistake, in the order of the file."""
        return UsageError("\n".join(sorted(self.lines, key=self.lines.__getitem__)))

    def raise_any(self) -> None:
        """Raises UsageError with all the mistakes found in the configuration, if there are any."""
        if self.lines:
            raise self.error()


def quoted(text: str) -> str:
    """Returns the text in quotes for a message, cut if it is long."""
    return f'"{text[:_LONGEST_QUOTE]}…"' if len(text) > _LONGEST_QUOTE else f'"{text}"'


def listed(names: Iterable[str]) -> str:
    """Returns the names as "a, b or c"."""
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def did_you_mean(word: str, known: Iterable[str], *, likeness: float = 0.6) -> str:
    """Returns a question that names the closest known word, or "" if none is close."""
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:_LONGEST_QUOTE].lower(), spellings, 1, likeness)
    return f'Did you mean "{spellings[close[0]]}"?' if close else ""


# ${NAME}, ${NAME:-default} and ${file:PATH} in values. $${ stands for a plain ${.

_REFERENCE = re.compile(
    r"\$\$\{"
    r"|\$\{file:(?P<file>[^{}\0]+)\}"
    r"|\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\}"
    r"|\$\{"
)


class AbsentError(SettingError):
    """The setting may be right, but this machine lacks the variable or file that it names."""


def _resolve(match: re.Match[str], folder: Path) -> str:
    """Returns what a ${NAME}, ${NAME:-default}, ${file:PATH} or $${ in a setting stands for."""
    if match["file"]:
        with reading(path := folder / match["file"]):
            return path.read_text(encoding="utf-8-sig").rstrip("\n")
    if match[0] == "$${":
        return "${"
    if not (name := match["name"]):
        expected, remedy = "${NAME}, ${NAME:-default} or ${file:PATH}", "Write $${ for a plain ${."
        raise SettingError(expected, remedy, found="a ${ that starts no reference")
    if match["default"] is not None:
        return os.environ.get(name) or match["default"]
    if name not in os.environ:
        remedy = f"Export {name}, or write ${{{name}:-default}}."
        raise AbsentError("a variable that is set", remedy, found=f"the unset variable {name}")
    return os.environ[name]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read a file that a setting names into a SettingError."""
    try:
        yield
    except OSError as error:
        remedy = "A relative path starts at the configuration file's folder."
        raise AbsentError("a readable file", remedy, found=f"{path} ({error.strerror})") from None
    except UnicodeError:
        raise SettingError("UTF-8 text", f"Save {path} as UTF-8.", found="other bytes") from None


# Where a credential or a watched key may stand. Messages do not quote these values.
_PRIVATE = re.compile(
    r"^secret|^http\.bearer_token|^streams\..*\.(watch|alerts\.ignore)$"
    r"|^schema_registry\.(url|proxy|basic|bearer\.auth\.token)"
    r"|^(kafka|schema_registry)\..*(password|passphrase|secret|pem|config|username|extensions)"
)


@dataclass(frozen=True)
class Node:
    """A node is one value of the configuration: a text, a list, or `name: value` pairs."""

    content: "str | list[Node] | dict[str, Node] | None"
    """It is None when nothing follows the setting's name."""
    source: str
    """The file or the flag in which it was written."""
    problems: Problems
    line: int = 0
    setting: str = ""
    """The path of names that leads here, such as streams.web.topics."""
    folder: Path = field(default_factory=Path.cwd)
    """Relative paths start at this folder."""
    bare: bool = False
    """Whether the text was written without quotes."""
    expands: bool = False
    """Whether ${NAME} in the text is a variable. In flags and in a -F file it is not."""

    @property
    def place(self) -> str:
        """Returns where the value was written, for error messages: FILE:LINE, or the flag."""
        return f"{self.source}:{self.line}" if self.line else self.source

    @property
    def in_use(self) -> bool:
        """Returns whether the running command needs the top-level section that has this setting."""
        return self.setting.partition(".")[0] not in self.problems.unused_sections

    def text(self) -> str:
        """Returns the text with its variables expanded. Raises SettingError if it is no text."""
        if not isinstance(self.content, str):
            raise SettingError(
                "one value", "Write it after the colon, in quotes if it has brackets."
            )
        text = self.content
        if self.expands:  # what a reference yields is not expanded again
            text = _REFERENCE.sub(lambda match: _resolve(match, self.folder), text)
        if re.search(r"[\ud800-\udfff]", text):
            raise SettingError("Unicode text", "Use UTF-8.", found="bytes that are no character")
        return text

    def items(self) -> "list[Node]":
        """Returns the elements of a list. One value counts as a list of one."""
        return self.content if isinstance(self.content, list) else [self]

    def entries(self) -> "dict[str, Node]":
        """Returns the `name: value` pairs. Raises SettingError if the node is a text or a list."""
        if self.content is None:
            return {}
        if not isinstance(self.content, dict):
            raise SettingError(
                "`name: value` pairs",
                "Write one on each line, indented, with a space after the colon and no dash.",
                found="a list" if isinstance(self.content, list) else "plain text",
            )
        return self.content

    def at(self, name: str) -> "Node":
        """Returns the nested setting of this name, or an empty node at this line if absent."""
        if self.has(name):
            return self.entries()[name]
        return replace(self, content=None, setting=_setting_name(self.setting, name))

    def has(self, name: str) -> bool:
        return isinstance(self.content, dict) and name in self.content

    def report(self, expected: str, remedy: str = "", *, found: str | None = None) -> None:
        """Notes a mistake in this value. The message quotes the value unless `found` is given."""
        where = f"{self.place}: {self.setting}" if self.setting else self.place
        found = _PASTED_CREDENTIAL.sub(r"\1…", found or self._shown())
        message = f"{where}: found {found}, expected {expected}. {remedy}".rstrip()
        self.problems.lines[printable(message)] = self.line

    def report_name(self, name: str, expected: str, remedy: str) -> None:
        """Notes a mistake in a setting's name, without its value, which may be a credential."""
        entry = self.at(name)
        # `password:text` without a space is all name, and so is what follows a comma in {a: b,c}.
        start = re.sub(r"(?s)(?<=[:=\s]).+", "…", name)
        stray = entry.content is None and any(
            is_private(e.setting) for e in self.entries().values()
        )
        found = "a name without a value" if stray else quoted(start)
        replace(entry, setting=self.setting).report(expected, remedy, found=found)

    def _shown(self) -> str:
        """Returns the value for a message: as it was written, so never what a variable holds."""
        if isinstance(self.content, str):
            return "a value that is not shown" if is_private(self.setting) else quoted(self.content)
        if isinstance(self.content, list):
            return "a list" if self.content else "an empty list"
        return "`name: value` pairs" if self.content else "nothing"


def is_private(setting: str) -> bool:
    """Returns whether a setting, such as kafka.sasl.password, may hold a secret."""
    return bool(_PRIVATE.search(setting))


def _setting_name(parent: str, name: str) -> str:
    """Returns a nested setting's dotted name for messages, such as streams.web.topics."""
    if parent.endswith(".alerts.limit.keys"):  # these names are keys, which may be personal
        return parent
    return f"{parent}.{name}" if parent else name


# From YAML text to nodes.

_MAX_BYTES = 2**20
_MAX_VALUES = 200_000
"""Aliases are counted as written out, since a few of them can stand for billions of values."""
_MAX_DEPTH = 32

_TOO_DEEP = (
    "deeper nesting",
    f"at most {_MAX_DEPTH} levels",
    "An alias cannot stand inside its own anchor.",
)
_MERGE = "tag:yaml.org,2002:merge"
_QUOTED_INPUT = re.compile(r"""(, but found)? (?!'([][{},:`]|\\t|<[a-z ]+>)')(['"]).*?\3""")
# Where YAML wants a space, it would take this one for part of the text.
_FALSE_SPACE = re.compile(r"""([^#'"]*[-:, ])?\xa0""")
_SYNTAX_REMEDIES = {
    "'`'": "Remove the Markdown fence, or put quotes around the value.",
    r"'\\t'": "Replace the tab with spaces.",
    "flow (sequence|mapping)": "Close the bracket. Inside [...] and {...}, put quotes around a "
    "value that has brackets of its own, such as 'value.tags[*]' or '${NAME}'.",
    "double-quoted.*escape": "Use single quotes around text with backslashes.",
    "quoted scalar": "Close the quote.",
    "single document": "Remove the line ---.",
    "alias|anchor|tag|any token": "Put quotes around a value that starts with punctuation.",
}
_GENERAL_REMEDY = (
    "Check the indentation and the space after each colon, and put quotes around a value "
    'that holds ": " or starts with punctuation.'
)


def read_limited(path: Path, what: str) -> bytes:
    """Returns the bytes of a file of settings. Raises UsageError if it is unreadable or too big."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the {what}: {error.strerror}.") from None
    if len(content) > _MAX_BYTES:
        raise UsageError(f"{path}: the {what} may have at most {_MAX_BYTES >> 20} MiB.")
    return content


def parse_yaml(text: str | bytes, name: str, folder: Path) -> Node:
    """Parses YAML into nodes. Raises UsageError if it is unreadable, and notes lesser mistakes."""
    builder = _TreeBuilder(name, folder)
    if len(text) > _MAX_BYTES:
        builder.refuse(1, "a larger file", f"at most {_MAX_BYTES >> 20} MiB", "Split it.")
    try:
        loader = yaml.SafeLoader(text)
        for number, line in enumerate(loader.buffer.split("\n"), 1):
            if _FALSE_SPACE.match(line):
                remedy = "It comes from copying out of a web page. Type the space again."
                builder.refuse(number, "a no-break space", "a plain space", remedy)
        root = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        builder.refuse(*_syntax_mistake(error))
    except yaml.reader.ReaderError as error:
        before = text[: error.position]
        line = 1 + (before.count("\n") if isinstance(before, str) else before.count(b"\n"))
        found = "a control character or a byte of another encoding"
        builder.refuse(line, found, "UTF-8 text", "Save the file as UTF-8.")
    except (ValueError, OverflowError):
        remedy = "Use single quotes around text with backslashes."
        builder.refuse(1, "an escape past the end of Unicode", "YAML", remedy)
    except RecursionError:
        builder.refuse(1, *_TOO_DEEP)
    return builder.build(root, "", 1 if root is None else _line(root), 0)


def _syntax_mistake(error: yaml.MarkedYAMLError) -> tuple[int, str, str, str]:
    """Returns the line, what was found, what was expected and the remedy for PyYAML's error."""
    # PyYAML's own text quotes the line, and names aliases and tags. Either may be a password.
    cause = _QUOTED_INPUT.sub("", ", ".join(filter(None, (error.context, error.problem))))
    remedies = (text for sign, text in _SYNTAX_REMEDIES.items() if re.search(sign, cause))
    unclosed = re.search("flow (sequence|mapping)|quoted scalar|simple key", error.context or "")
    mark = error.context_mark if unclosed else error.problem_mark
    line = mark.line + 1 if mark else 1
    return line, f"a syntax error ({cause})", "YAML", next(remedies, _GENERAL_REMEDY)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


class _TreeBuilder:
    """This turns PyYAML's nodes into ours, within the limits on depth and size."""

    def __init__(self, name: str, folder: Path) -> None:
        self._file = Node(None, name, Problems(), folder=folder, expands=True)
        self._values = 0

    def build(self, source: yaml.Node | None, setting: str, line: int, depth: int) -> Node:
        """Converts a PyYAML value and all within it into a `Node`, unless too deep or too big."""
        self._values += 1
        if depth > _MAX_DEPTH:
            self.refuse(line, *_TOO_DEEP)
        if self._values > _MAX_VALUES:
            self.refuse(line, "more values", f"at most {_MAX_VALUES:,}", "Use fewer aliases.")
        content: str | list[Node] | dict[str, Node] | None = None
        bare = isinstance(source, yaml.ScalarNode) and source.style is None
        if isinstance(source, yaml.MappingNode):
            content = self._entries(source, setting, depth + 1)
        elif isinstance(source, yaml.SequenceNode):
            content = [self.build(item, setting, _line(item), depth + 1) for item in source.value]
        elif source is not None and (source.value or not bare):
            content = source.value
        node = replace(self._file, content=content, line=line, setting=setting, bare=bare)
        if source is not None and not source.tag.startswith("tag:yaml.org,2002:"):
            node.report("a value", "Put quotes around text that starts with !.", found="a YAML tag")
        return node

    def _entries(self, source: yaml.MappingNode, setting: str, depth: int) -> dict[str, Node]:
        """Returns the entries of a mapping, with those that `<<: *alias` merges in."""
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in source.value:
            if not isinstance(key, yaml.ScalarNode):
                remedy = "Put quotes around text that starts with a bracket."
                self.refuse(_line(key), "brackets", "a name", remedy)
            if key.tag == _MERGE:
                for base in self.build(value, setting, _line(key), depth).items():
                    if isinstance(base.content, dict):
                        merged = base.content | merged
                    else:
                        base.report("an alias of settings", "Write <<: *name.", found="a value")
                continue
            entry = self.build(value, _setting_name(setting, key.value), _line(key), depth)
            first = own.setdefault(key.value, entry)
            if first is not entry:
                remedy = f"Remove or rename this one or the one on line {first.line}."
                entry.report("each name once", remedy, found="a repeated name")
        return merged | own

    def refuse(self, line: int, found: str, expected: str, remedy: str) -> NoReturn:
        """Raises UsageError for a mistake past which the file cannot be read."""
        replace(self._file, line=line).report(expected, remedy, found=found)
        raise self._file.problems.error() from None
