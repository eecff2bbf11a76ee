"""The values in a model file. Its packages evaluate text as Python; here only literals are read."""

import ast
import re
from dataclasses import dataclass
from typing import Any

from bench.errors import InputError

LARGEST = 65_536
CLASSES, ANCHORS = "nc", "anchors"  # words that stand for values


@dataclass(frozen=True)
class Activation:
    """A call such as `nn.LeakyReLU(0.1)`, taken apart."""

    name: str
    arguments: list[Any]
    keywords: dict[str, Any]


def argument(value: Any) -> Any:
    """A number, a word, an activation, or a list of them."""
    if isinstance(value, str):
        return _from_text(value)
    if isinstance(value, list | tuple):
        return [argument(each) for each in value]
    if isinstance(value, int | float) and not abs(value) <= LARGEST:
        raise InputError(f"{value} is too large. A number is at most {LARGEST:,}.")
    if not isinstance(value, int | float | None):
        raise InputError(f"{value!r} cannot be an argument. Write a number, a word or a list.")
    return value


def _from_text(text: str) -> Any:
    if text not in ("None", "True", "False") and re.fullmatch(r"[A-Za-z][\w-]*", text):
        return text
    try:
        node = ast.parse(text.strip(), mode="eval").body
        match node:
            case ast.Call(ast.Attribute(owner, name)) if ast.unparse(owner) in ("nn", "torch.nn"):
                keywords = {str(each.arg): _literal(each.value) for each in node.keywords}
                return Activation(name, [_literal(each) for each in node.args], keywords)
        return _literal(node)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):  # all that Python's parser raises
        raise InputError(
            f"{text!r} is no plain value, and nothing in a model file is evaluated. "
            "Write a number, a word, a list in square brackets, or an activation such as nn.LeakyReLU(0.1)."
        ) from None


def _literal(node: ast.expr) -> Any:
    value = ast.literal_eval(node)
    return value if isinstance(value, str) else argument(value)
