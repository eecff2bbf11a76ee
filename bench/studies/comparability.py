"""Whether a study can be held against one of a paper's tables, and which counts rest on a guess."""

import math
from collections.abc import Iterable

from bench.data import catalogue
from bench.studies.results import Study
from bench.studies.results_format import StudyTable

SCHEDULE = ("epochs", "patience")
AS_PUBLISHED = ("paper", "baseline", "guess", "fitted")  # the sources of the values in a paper's own recipe


def departures(study: Study, table: StudyTable, protocol: str) -> list[str]:
    """Why the study's scores cannot be held against the table's."""
    reasons = list(table.departures)
    if is_rebuilt(study, table):  # its counts were never going to be the paper's
        reasons = [reason for reason in reasons if reason != f"the data is another version of {table.data}"]
    if study.stored.data and (table.data or study.is_a_papers):
        reasons += [each for each in _cut_short(study) if not any(each.split()[-1] in said for said in reasons)]
    if protocol != study.stored.protocol:
        reasons.append(f"the protocol is {protocol}, not {study.stored.protocol}")
    return reasons


def _cut_short(study: Study) -> list[str]:
    """Results that do not hold the paper's schedule cannot show that the user's is as long."""
    stored = study.stored
    return [
        f"the schedule is cut to {key}={setting.value}"
        for key in SCHEDULE
        if (setting := stored.recipe.get(key))
        and setting.source not in AS_PUBLISHED
        and setting.value < stored.paper_schedule.get(key, math.inf)
    ]


def is_rebuilt(study: Study, table: StudyTable) -> bool:
    """Whether we made the data by the paper's rule, so that only directions can be judged on it."""
    return table.has_its_data and "data" in study.stored.guesses


def is_for_other_data(study: Study, table: StudyTable) -> bool:
    """Data of the user's own stands in for the paper's main set and for unpublished ones, and for no other."""
    stored = study.stored
    if stored.data is None or table.has_its_data or not table.data or table.kind == "strides":
        return False
    if table.kind == "data" or any(each.has_its_data for each in stored.tables.values()):
        return True
    return table.departures != stored.departures and table.data in catalogue.entries()


def shown_tables(study: Study) -> dict[str, StudyTable]:
    return {name: table for name, table in study.stored.tables.items() if not is_for_other_data(study, table)}


def title_of(study: Study, name: str) -> str:
    """It names the data that the table holds."""
    table, data = study.stored.tables[name], study.stored.data
    if data is None or table.has_its_data or not table.data or table.kind == "strides":
        return table.title
    if table.kind == "data":
        return f"the images and boxes of {data.name}"
    is_misleading = is_for_other_data(study, table) or table.data.lower() in table.title.lower()
    return f"{name if is_misleading else table.title}, on {data.name}"


def guesses_behind(study: Study, rows: Iterable[str], metric: str) -> list[str]:
    """Those on which a count or a speed of these rows rests."""
    stored = study.stored
    changes = [change for row in rows for change in stored.rows[row].changes]
    subjects = [*changes, stored.base, "base", "classes", metric]
    guessed = [subject for subject in dict.fromkeys(subjects) if subject in stored.guesses]
    size = stored.recipe.get("size")
    if metric == "gflops" and size and size.source == "guess":
        guessed.append("size")
    return guessed


def why_speeds_differ(study: Study, rows: list[str]) -> str | None:
    """Why the rows' relative speed cannot be held against the paper's."""
    results = [study.rows[row] for row in rows]
    sessions = {row.latency.session if row.latency else None for row in results}
    if len(sessions) > 1 or None in sessions:
        return "the rows were not timed together"
    is_narrowed = any(study.stored.recipe[key].source not in AS_PUBLISHED for key in ("width", "depth"))
    is_resized = any(row.cost and row.trained_cost and row.cost.size != row.trained_cost.size for row in results)
    return "the timed models are not at the paper's scale" if is_narrowed or is_resized else None
