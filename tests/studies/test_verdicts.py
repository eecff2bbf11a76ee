import pytest

from bench.papers.paper import Versus
from bench.reporting.tables import table_names, table_of
from bench.studies.cells import cells
from bench.studies.findings import Findings
from bench.studies.results_format import Cost, Primary, Timing
from bench.studies.verdicts import judge_count
from bench.training.recipe import Setting


def study_at(made_up, scores, spread=0.002, **fields):
    runs = {row: [made_up.result_of(score + spread * step) for step in (-1, 0, 1)] for row, score in scores.items()}
    return made_up.study_of(runs, **fields)


def verdicts(study):
    return [cell.verdict for cell in cells(Findings(study), study.stored.tables["ablation"], "aitod") if cell.claim]


def gain_of(claim, metric="mAP50", **more):
    return {"gains": {"B": {metric: claim}}, **more}


@pytest.mark.parametrize(
    ("gain", "spread", "claim", "verdict", "reason"),
    [
        (0.05, 0.013, "1.0", "differs", "smaller"),  # +0.05±0.03
        (0.0, 0.044, "0.8", "differs", "smaller"),  # 0.0±0.1
        (3.0, 0.2, "1.0", "differs", "larger"),
        (-2.0, 0.2, "1.0", "differs", "opposite"),
        (-2.0, 0.2, "-0.5", "differs", "larger"),
        (2.5, 0.2, "2.8", "matches", "direction is shown"),
        (-0.8, 0.2, "-0.4", "matches", "direction is shown"),
        (2.5, 2.0, "2.8", "inconclusive", "seeds a row"),
        (1.0, 0.2, "higher", "matches", "direction is shown"),
        (-1.0, 0.2, "lower", "matches", "direction is shown"),
        (-1.0, 0.2, "higher", "differs", "opposite"),
        (-0.6, 0.2, "higher", "inconclusive", "one run could give it"),
        (0.2, 0.2, "0.0", "matches", "one run"),
        (3.0, 0.2, "0.0", "differs", "larger"),
        (12.6, 0.001, "13", "matches", "size"),
    ],
)
def test_gains(made_up, gain, spread, claim, verdict, reason):
    (found,) = verdicts(study_at(made_up, {"A": 0.5, "B": 0.5 + gain / 100}, spread / 100, claims=gain_of(claim)))
    assert found.name == verdict and reason in found.reason


@pytest.mark.parametrize(
    ("score", "spread", "verdict"), [(0.895, 0.002, "matches"), (0.89, 0.02, "inconclusive"), (0.88, 0.002, "differs")]
)
def test_values(made_up, score, spread, verdict):
    (found,) = verdicts(study_at(made_up, {"A": score}, spread, claims={"values": {"A": {"mAP50": "89.9"}}}))
    assert found.name == verdict


def test_counts_allow_for_the_papers_rounding():
    claims = [(74_000, "0.07"), (76_000, "0.07"), (76_000, "0.1"), (1, "higher"), (0, "higher"), (-1, "lower")]
    assert [judge_count(count, claim, 1e6).name == "matches" for count, claim in claims] == [1, 0, 1, 1, 0, 1]
    assert [judge_count(count, "0.07", 1e6, is_gain=True).name for count in (79_000, 81_000)] == ["matches", "differs"]


@pytest.mark.parametrize(
    ("guesses", "fitted", "verdict"),
    [
        ({}, [], "differs"),
        ({"casa": "another row's"}, [], "differs"),
        ({"p2": "its width"}, [], "inconclusive"),
        ({"params": "what is counted"}, [], "inconclusive"),
        ({"p2": "its width"}, {"B": ["params"]}, "not comparable"),
    ],
)
def test_a_count_that_rests_on_a_guess_never_differs(made_up, guesses, fitted, verdict):
    study = study_at(made_up, {"A": 0.5, "B": 0.5}, claims=gain_of("0.07", "params", fitted=fitted), guesses=guesses)
    for row, params in zip(study.rows.values(), (7_000_000, 4_000_000), strict=True):
        row.cost = Cost(640, 1, params, params, 1, 1, 1.0, {})
    assert verdicts(study)[0].name == verdict


@pytest.mark.parametrize(
    ("epochs", "papers", "verdict"),
    [(1, {"epochs": 300}, "not comparable"), (400, {"epochs": 300}, "matches"), (400, {}, "not comparable")],
)
def test_a_schedule_that_is_cut_short_is_not_comparable(made_up, epochs, papers, verdict):
    fields = {"recipe": {"epochs": Setting(epochs, "user")}, "paper_schedule": papers, "claims": gain_of("2.0")}
    study = study_at(made_up, {"A": 0.5, "B": 0.52}, **fields)
    (record,) = table_of(study, "claims").records
    assert (record["verdict"], record["finding"]) == (verdict, "helps")


def test_on_rebuilt_data_only_directions_are_judged(made_up):
    claims = gain_of("9.0", values={"B": {"mAP50": "80.0"}}, departures=["the data is another version of made-up"])
    study = study_at(made_up, {"A": 0.5, "B": 0.52}, claims=claims, guesses={"data": "Its tiles are not listed."})
    assert [verdict.name for verdict in verdicts(study)] == ["not comparable", "matches"]


@pytest.mark.parametrize(
    ("ms", "session", "verdict"),
    [(20, "now", "matches"), (10.5, "now", "inconclusive"), (5, "now", "differs"), (20, "before", "not comparable")],
)
def test_relative_speed_is_judged_where_rows_were_timed_together(made_up, ms, session, verdict):
    recipe = dict.fromkeys(("width", "depth"), Setting(1, "paper"))
    study = study_at(made_up, {"A": 0.5, "B": 0.5}, claims=gain_of("lower", "fps"), recipe=recipe)
    for row, median, when in (("A", 10, "now"), ("B", ms, session)):
        quartiles = (median - 1, median + 1)
        study.rows[row].latency = Timing(median, quartiles, 1000 / median, 1, "float32", "a CPU", True, 1, 9, when)
    assert verdicts(study)[0].name == verdict


@pytest.mark.parametrize(("ours", "verdict"), [(0.53, "matches"), (0.508, "inconclusive"), (0.48, "differs")])
def test_best_of_all_is_judged_against_the_rivals_that_have_results(made_up, ours, verdict):
    claims = {"versus": [Versus("J", "the rest", {"mAP50": "higher"})]}
    study = study_at(made_up, {"A": 0.45, "B": 0.51, "C": 0.5, "J": ours}, claims=claims)
    study.rows["C"].runs = []
    (found,) = verdicts(study)
    assert found.name == verdict and found.reason.endswith("no result for C")


def test_a_claim_on_every_class_is_on_those_of_the_papers_data_alone(made_up):
    def runs(**by_class):
        scores = [{name: value + noise for name, value in by_class.items()} for noise in (-0.001, 0, 0.001)]
        return [made_up.result_of(0.5, class_ap50={"aitod": each}) for each in scores]

    def judged(**table):
        claims = {"gains": {"B": {"every class": "higher", "lead:car": "higher", "class:van": "1.0"}}, **table}
        rows = {"A": runs(car=0.5, bus=0.7), "B": runs(car=0.65, bus=0.68)}
        fields = {"departures": table.get("departures", []), "data": {"classes": ["car", "bus"]}}
        records = table_of(made_up.study_of(rows, claims=claims, **fields), "claims").records
        return {each["metric"]: each["verdict"] for each in records}

    assert judged() == {"class:car": "matches", "class:bus": "differs", "lead:car": "matches", "class:van": "not run"}
    assert set(judged(has_its_data=False, departures=["other data"])) == {"every class", "lead:car", "class:van"}


def test_a_table_for_other_data_is_left_out_and_by_name_shows_no_claim(made_up):
    claims = gain_of("5.9", data="ai-tod", has_its_data=False, departures=["the data is made-up, not ai-tod"])
    study = study_at(made_up, {"A": 0.5, "B": 0.52}, claims=claims, departures=["the data is made-up, not usod"])
    study.stored.tables["ablation"].title = "Table 4, AI-TOD"
    assert table_names(study) == ["effects", "claims"]
    table = table_of(study, "ablation")
    assert table.caption[0] == "made-up: ablation, on made-up." and not any(each["reported"] for each in table.records)


def test_missing_rivals_are_named_on_other_data_too(made_up):
    claims = {"versus": [Versus("J", "the rest", {"mAP50": "higher"})], "departures": ["other data"]}
    study = study_at(made_up, {"A": 0.45, "C": 0.5, "J": 0.53}, claims=claims)
    study.rows["C"].runs = []
    table = table_of(study, "claims")
    assert table.records[0]["reason"] == "other data; no result for C"
    assert table.panels[0].rows[0][-1] == "no result for C"


def test_more_seeds_are_not_offered_where_the_scenes_hide_a_gain(made_up):
    def runs(score, by_scene):
        scores = [score + step for step in (-0.001, 0, 0.001)]
        primaries = [Primary("mAP50", each, {}, {}, [each + shift for shift in by_scene]) for each in scores]
        return [made_up.result_of(primary.score, primary=primary) for primary in primaries]

    rows = {"A": runs(0.5, [0] * 5), "B": runs(0.52, [-0.02, -0.01, 0, 0.01, 0.02])}
    (found,) = verdicts(made_up.study_of(rows, claims=gain_of("2.0"), data={"scenes": 5, "effective_scenes": 5}))
    assert found == ("inconclusive", "the direction is not shown; it would take more scored scenes")
