"""Reads YAML as people mean it: names stay words, and a key that is given twice is a fault."""

import re
from collections.abc import Collection
from typing import Any

import yaml

from bench.errors import InputError

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the same, in C where PyYAML was built with it
MAX_DEPTH = 100
MAX_VALUES = 1_000_000  # with every alias written out

TEXT, DATE, MERGE = (f"tag:yaml.org,2002:{name}" for name in ("str", "timestamp", "merge"))
OCTAL = re.compile(r"[-+]?0[0-9_]+")
SWITCHES = ("yes", "no", "on", "off")


def parse(text: str, source: object, words: Collection[str] = ()) -> Any:
    """Dates and numbers such as `010` stay text, and so do `yes`, `no`, `on` and `off` as keys and in lists.

    Below the keys named in `words`, every value stays text. `source` names the text in messages.
    """
    loader = LOADER(text)
    try:
        _check_size(text, source)
        if (node := loader.get_single_node()) is None:
            return None
        _keep_words(node, source, words)
        return loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = " ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{source}{line}: not valid YAML ({cause}).") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise InputError(f"{source}: not valid YAML ({' '.join(str(error).split())}).") from None
    finally:
        loader.dispose()


def _check_size(text: str, source: object) -> None:
    """On the stream of events, because building deep or multiplied content is what would crash."""
    values = 0
    sizes: dict[str | None, int] = {}
    unfinished: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # an alias to it from within would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unfinished.pop()
            sizes[anchor] = values - start
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(unfinished) > MAX_DEPTH:
            raise InputError(f"{source}: its lists or records are nested more than {MAX_DEPTH} deep.")
        if values > MAX_VALUES:
            raise InputError(f"{source}: with its aliases written out, it holds more than {MAX_VALUES:,} values.")


def _keep_words(
    node: yaml.Node, source: object, words: Collection[str], is_name: bool = False, is_text: bool = False
) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_words(item, source, words, is_name=True, is_text=is_text)
    elif isinstance(node, yaml.MappingNode):
        _refuse_repeated_keys(node, source)
        for key, value in node.value:
            _keep_words(key, source, words, is_name=True, is_text=is_text)
            _keep_words(value, source, words, is_name=False, is_text=is_text or str(key.value) in words)
    elif node.value and node.tag != MERGE:
        is_switch = node.value.lower() in SWITCHES
        if is_text or node.tag == DATE or OCTAL.fullmatch(node.value) or (is_name and is_switch):
            node.tag = TEXT


def _refuse_repeated_keys(mapping: yaml.MappingNode, source: object) -> None:
    first: dict[str, yaml.Node] = {}
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.tag != MERGE and first.setdefault(key.value, key) is not key:
            raise InputError(
                f"{source}, line {key.start_mark.line + 1}: {key.value!r} is repeated from line "
                f"{first[key.value].start_mark.line + 1}. Keep one."
            )
