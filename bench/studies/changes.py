"""Which changes a study's rows can tell apart."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from bench.models.registry import parts_of
from bench.studies.regression import weights_of_effects
from bench.studies.results_format import RowResults


class Trait(NamedTuple):
    kind: Literal["base", "change", "setting", "option", "row"]
    name: str


Bundles = dict[frozenset[str], list[Trait]]  # traits, by the rows that have them


class Term(NamedTuple):
    """One change, or several that only ever occur together, or all that sets a row apart."""

    name: str
    rows: frozenset[str]  # that have it
    is_a_row: bool  # and then named after that row


def terms_of(rows: Mapping[str, RowResults]) -> list[Term]:
    """Counted from the first row. Changes that cannot be told apart are joined, as the rows combine them."""
    traits = {label: _traits(label, row) for label, row in rows.items()}
    baseline = next(iter(traits.values()))
    differences = {
        label: [each for each in (*own, *baseline) if (each in own) != (each in baseline)]
        for label, own in traits.items()
    }
    bundles = _bundles(differences)
    while True:
        terms = [_named(bundle, having, differences, baseline) for having, bundle in bundles.items()]
        weights = weights_of_effects(design_of(terms, list(rows)), np.ones(len(rows)))
        tangled = [term.rows for term, each in zip(terms, weights, strict=True) if each is None]
        if not tangled:
            return terms
        bundles = _joined(bundles, tangled, list(rows))


def design_of(terms: list[Term], rows: list[str]) -> np.ndarray:
    return np.array([[row in term.rows for term in terms] for row in rows], dtype=float)


def pairs_of(term: Term, terms: list[Term], rows: list[str]) -> list[tuple[str, str]]:
    """The rows that differ in this term alone: one without it, and one with it."""
    others = {row: [row in other.rows for other in terms if other != term] for row in rows}
    without = [row for row in rows if row not in term.rows]
    having = [row for row in rows if row in term.rows]
    return [(before, after) for before in without for after in having if others[before] == others[after]]


def _traits(label: str, row: RowResults) -> list[Trait]:
    if not row.model:
        return [Trait("row", label)]
    settings = [Trait("option" if "." in key else "setting", f"{key}={value}") for key, value in row.recipe.items()]
    base = parts_of(row.model)[0]
    # A table shows a row's own base among its changes. But it takes another's place, and is added to none.
    changes = [name for name in row.changes if name not in (base, base.partition(".")[2])]
    return [Trait("base", base), *(Trait("change", name) for name in changes), *settings]


def _bundles(differences: dict[str, list[Trait]]) -> Bundles:
    rows_with: dict[Trait, set[str]] = defaultdict(set)
    for row, traits in differences.items():
        for trait in traits:
            rows_with[trait].add(row)
    bundles = defaultdict(list)
    for trait, rows in rows_with.items():
        bundles[frozenset(rows)].append(trait)
    return bundles


def _joined(bundles: Bundles, tangled: list[frozenset[str]], rows: list[str]) -> Bundles:
    """In place of the tangled bundles, one for each combination of them that some row has."""
    rows_with = defaultdict(list)
    for row in rows:
        if combination := tuple(having for having in tangled if row in having):
            rows_with[combination].append(row)
    joined = {having: traits for having, traits in bundles.items() if having not in tangled}
    for combination, having in rows_with.items():
        traits = [trait for each in combination for trait in bundles[each]]
        joined[frozenset(having)] = [*traits, *joined.get(frozenset(having), [])]
    return dict(sorted(joined.items(), key=lambda item: min(map(rows.index, item[0]))))


def _named(
    bundle: list[Trait], rows: frozenset[str], differences: dict[str, list[Trait]], baseline: list[Trait]
) -> Term:
    shown = [trait for trait in bundle if trait.kind != "option"] or bundle  # an option goes with its change
    added = "+".join(trait.name for trait in shown if trait not in baseline)
    removed = "+".join(trait.name for trait in shown if trait in baseline)
    whole_rows = [row for row, traits in differences.items() if set(traits) == set(bundle)]
    is_one_change = len(shown) == 1 and added and shown[0].kind != "row"
    if whole_rows and not is_one_change:
        return Term(whole_rows[0], rows, is_a_row=True)
    if added and removed:
        return Term(f"{added} in place of {removed}", rows, is_a_row=False)
    return Term(added or f"removing {removed}", rows, is_a_row=False)
