"""Findings, from made-up results and from a real study."""

import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import bench
from bench.data.dataset import Detections
from bench.reporting.tables import table_of
from bench.scoring.protocols import AITOD
from bench.studies.changes import design_of, terms_of
from bench.studies.evidence import is_rising
from bench.studies.findings import Findings
from bench.studies.primary import PrimaryScorer
from bench.studies.results import Study
from bench.studies.results_format import LeakCheck, Primary, RowResults, parse
from bench.studies.sentences import summary
from bench.training import loop, weights
from bench.training.job import LAST_WEIGHTS


def runs_at(made_up, scores, spread=0.001):
    return {row: [made_up.result_of(score + spread * step) for step in (-1, 0, 1)] for row, score in scores.items()}


def effects(study):
    return {each["row"]: each for each in table_of(study, "effects").records}


def test_each_of_the_four_outcomes(made_up):
    worth = {"p2": 0.03, "mffm": -0.02, "casa": 0.001, "mpdiou": 0.004}
    scores = {row: 0.5 + sum(worth[change] for change in changes) for row, changes in made_up.ROWS.items()}
    found = effects(made_up.study_of(runs_at(made_up, scores, 0.004)))
    assert {name: each["measured"] for name, each in found.items()} == pytest.approx(worth)
    assert [each["finding"] for each in found.values()] == ["helps", "hurts", "unknown", "unknown"]
    assert "seeds a row, fixed beforehand" in found["casa"]["sentence"]
    assert effects(made_up.study_of(runs_at(made_up, scores)))["casa"]["finding"] == "negligible"
    assert found["p2"]["sentence"] == "On made-up, p2 helps: +3.0 points of mAP50 (95% interval +2.6 to +3.4)."


def test_what_two_changes_do_together_is_said_and_is_not_credited_to_a_third(made_up):
    changes = {"base": [], "a": ["a"], "b": ["b"], "c": ["c"], "both": ["a", "b"]}
    runs = runs_at(made_up, dict.fromkeys(changes, 0.5) | {"both": 0.58})
    found = effects(made_up.study_of(runs, changes))
    assert (found["c"]["finding"], found["c"]["depends"]) == ("negligible", False)
    assert "depend on the other changes: +0.0 from base to a, +8.0 from b to both" in found["a"]["sentence"]


def names_of_terms(**rows):
    stated = {label: RowResults(model="yolo", changes=each.split(), runs=[]) for label, each in rows.items()}
    return [term.name for term in terms_of(stated)]


def test_changes_that_the_rows_cannot_tell_apart_are_not_given_effects_of_their_own():
    assert names_of_terms(base="", one="a b", two="a b c") == ["one", "c"]
    assert names_of_terms(base="", one="a", two="a b c") == ["a", "b+c"]
    assert names_of_terms(base="", one="p2 a", two="p2 b") == ["one", "two"]
    assert names_of_terms(base="giou", one="giou p2", two="p2 diou") == ["p2", "diou in place of giou"]
    assert names_of_terms(base="", same="") == []


def test_a_change_keeps_its_own_effect_on_top_of_others_that_are_tangled():
    assert names_of_terms(base="", one="s a", two="s b", three="s b c", four="s b c d") == ["one", "two", "c", "d"]


def test_another_base_is_held_against_the_first_rows():
    def terms(*models):
        changes = {model: [part for part in model.split("+") if part != "s"] for model in models}  # s is the study's
        found = terms_of({model: RowResults(model=model, changes=changes[model], runs=[]) for model in models})
        return [(term.name, sorted(term.rows), term.is_a_row) for term in found]

    assert terms("n", "s", "m") == [("s", ["s"], True), ("m", ["m"], True)]
    assert terms("s", "s+p2", "m+p2") == [("p2", ["m+p2", "s+p2"], False), ("m in place of s", ["m+p2"], False)]


@given(st.lists(st.sets(st.sampled_from("abcde")), min_size=2, max_size=8))
def test_every_effect_can_be_estimated_and_every_row_that_differs_has_one(changes):
    rows = {str(index): RowResults(model="yolo", changes=sorted(own), runs=[]) for index, own in enumerate(changes)}
    design = design_of(terms_of(rows), list(rows))
    assert np.linalg.matrix_rank(np.column_stack([np.ones(len(rows)), design])) == design.shape[1] + 1
    assert design.any(axis=1).tolist() == [own != changes[0] for own in changes]


def test_only_the_primary_metric_is_marked(made_up):
    runs = runs_at(made_up, {"A": 0.5, "B": 0.6})
    for run in (*runs["A"], *runs["B"]):
        run.scores["aitod"]["AP"] = run.scores["aitod"]["AP50"] / 2
    for primary in ("mAP50", "mAP"):
        table = table_of(
            made_up.study_of(runs, claims={"metrics": ["mAP50", "mAP"]}, primary_metric=primary), "ablation"
        )
        marks = [(each["metric"], each["finding"], each["excludes_zero"]) for each in table.records if each["finding"]]
        assert marks == [(primary, "helps", True)] and str(table.panels[0].rows).count("†") == 1


def test_no_finding_rests_on_a_checkpoint_that_was_chosen_on_the_scored_images(made_up):
    runs = runs_at(made_up, {"A": 0.5, "B": 0.55})
    runs["B"] = [replace(run, history=other.history) for run, other in zip(runs["B"], runs["A"], strict=True)]
    assert effects(made_up.study_of(runs))["p2"]["finding"] == "helps"
    found = effects(made_up.study_of(runs, data={"also_in_val": 100}))["p2"]
    assert found["finding"] == "negligible" and "at the last epoch" in found["sentence"]


def test_rising_curves_and_leaks_are_in_the_findings_own_sentence(made_up):
    runs = runs_at(made_up, {"A": 0.5, "B": 0.55})
    runs["B"] = [replace(run, history=[{"AP50": score} for score in (0.1, 0.3, 0.5, 0.55)]) for run in runs["B"]]
    study = made_up.study_of(runs, data={"leak_check": LeakCheck("They leak.", [{}])})
    assert summary(Findings(study))[0].endswith("; but the runs had not converged and the splits leak.")


def test_a_noisy_plateau_is_not_rising(made_up):
    rng, epochs = np.random.default_rng(0), np.arange(1, 101)
    for pace, expected in ((10, False), (60, True)):
        curves = 0.4 * (1 - np.exp(-epochs / pace)) + rng.normal(0, 0.01, (3, 100))
        assert is_rising([made_up.result_of(0, history=[{"AP50": x} for x in each]) for each in curves]) == expected


def test_too_few_seeds_and_rows_that_learnt_nothing_give_no_answer(made_up):
    runs = runs_at(made_up, {"A": 0.5, "B": 0.6, "C": 0.7})
    assert effects(made_up.study_of({row: own[:2] for row, own in runs.items()}))["p2"]["finding"] == "unknown"
    table = table_of(made_up.study_of(runs | {"C": runs["C"][:1]}), "effects")
    assert len(table.records) == 1 and "Left out, with fewer than 3 seeds: C." in table.notes
    found = effects(made_up.study_of(runs_at(made_up, {"A": 0, "B": 0}, 0)))["p2"]
    assert found["finding"] == "unknown" and "more training" in found["sentence"]


def test_a_metric_that_cannot_have_findings_says_why(made_up):
    runs = runs_at(made_up, {"A": 0.5, "B": 0.6})
    assert "no objects of the size" in summary(Findings(made_up.study_of(runs, primary_metric="APt")))[0]
    for run in (*runs["A"], *runs["B"]):
        run.scores["aitod"]["APt"] = 0.3
    study = made_up.study_of(runs, primary_metric="APt", data={"also_in_val": 100})
    assert "did not keep APt at their last epoch" in summary(Findings(study))[0]


def test_a_rare_class_is_named_and_left_out(made_up):
    truth, _ = made_up.flights(np.random.default_rng(0), 4)
    truth.boxes.label[:] = np.arange(len(truth.boxes)) < 7
    boxes = truth.boxes
    everything = Detections(boxes.image, boxes.label, boxes.xywh, np.ones(len(boxes)))
    scorer = PrimaryScorer(truth, AITOD, "mAP50")
    runs = {
        row: [made_up.result_of(score, primary=scorer.of(found))] * 3
        for row, score, found in (("A", 0.5, everything[boxes.label == 0]), ("B", 1, everything))
    }
    table = table_of(made_up.study_of(runs, data={"scenes": 4, "effective_scenes": 4}), "effects")
    assert table.records[0]["finding"] == "negligible"
    assert "Rare classes, with fewer than 30 scored boxes: bus (7). Findings leave them out." in table.notes


@pytest.mark.parametrize(("bus", "is_carried"), [(0.5, True), (0.56, False)])
def test_a_class_that_carries_a_gain_is_named(made_up, bus, is_carried):
    def runs(**by_class):
        primary = Primary("mAP50", np.mean([*by_class.values()]), by_class, {}, [])
        return [made_up.result_of(primary.score, primary=primary)] * 3

    found = effects(made_up.study_of({"A": runs(car=0.5, bus=0.5), "B": runs(car=0.6, bus=bus)}))["p2"]
    assert ("The class car carries the gain." in found["sentence"]) == is_carried


def test_a_study_on_val_scores_the_last_epochs_weights(scenes, tiny, tmp_path, monkeypatch):
    used = []

    def perfect(truth, model, *_):
        used.append(model.state_dict())
        return Detections(truth.boxes.image, truth.boxes.label, truth.boxes.xywh, np.ones(len(truth.boxes)))

    monkeypatch.setattr("bench.workflows.plot_of", lambda *_: None)
    monkeypatch.setattr("bench.studies.measuring.detections_on", perfect)
    monkeypatch.setattr(loop.Trainer, "best_epoch", 1)
    request = {"seeds": 1, "settings": tiny | {"epochs": 2}, "workspace": tmp_path, "primary_metric": "mAP"}
    study = bench.study(["yolov5n"], scenes, "yolov5n", **request)
    (result,) = study.all_runs
    assert study.stored.command.endswith("--primary-metric mAP")
    assert (result.primary.metric, result.primary.score) == ("mAP", 1) and result.scores["aitod"]["AP"] < 0.5

    def were_used(file):
        kept = weights.read(tmp_path / "runs" / result.key / file)
        return all(torch.equal(used[0][name], tensor) for name, tensor in kept.items())

    assert were_used(LAST_WEIGHTS) and not were_used("weights.safetensors")


def test_a_rare_class_that_counts_may_be_the_one_that_carries_a_gain(made_up):
    def runs(**by_class):
        fields = {"class_ap50": {"aitod": by_class}, "confusion": [[0, 0, 90], [1, 1, 90], [2, 2, 7]]}
        return [made_up.result_of(np.mean([*by_class.values()]), **fields)] * 3

    rows = {"A": runs(car=0.5, van=0.5, bus=0.1), "B": runs(car=0.51, van=0.5, bus=0.7)}
    for also_in_val, ending in ((0, "gain."), (100, "gain at the best epoch.")):
        study = made_up.study_of(rows, data={"classes": ["car", "van", "bus"], "also_in_val": also_in_val})
        assert effects(study)["p2"]["sentence"].endswith(f"The class bus carries the {ending}")


def test_older_results_name_the_reading_that_they_were_trained_with(made_up):
    scores = {row: 0.5 + 0.03 * len(changes) for row, changes in made_up.ROWS.items()}
    study = made_up.study_of(runs_at(made_up, scores), paper="fmcm-yolo", guesses={"casa": "its widths"})
    assert effects(study)["casa"]["sentence"].endswith("This is casa as we read the paper.")

    older = Study(study.folder, parse(study.results | {"format": 3}))
    reading = "casa.reading=narrow (a former default)."
    assert effects(older)["casa"]["sentence"].endswith(f"This is with {reading}")
    assert older.caption().endswith(reading) and "reading" not in effects(older)["p2"]["sentence"]
    rows = {each["row"] for each in table_of(older, "ablation").records if reading in (each["sentence"] or "")}
    assert rows == set("DFGIJ")


def test_a_change_that_gets_no_finding_is_named_among_the_findings(made_up):
    changes = {"base": [], "a": ["a"], "b": ["b"], "abc": ["a", "b", "c"], "d": ["d"], "ad": ["a", "d"]}
    study = made_up.study_of(runs_at(made_up, dict.fromkeys(changes, 0.5) | {"ad": 0.6}), changes)
    assert any(text.startswith("No finding on c:") for text in summary(Findings(study)))

    rivals = made_up.study_of(runs_at(made_up, {"A": 0.5, "B": 0.6}), competitors=["B"])
    assert "The tables have those on competitors" in summary(Findings(rivals))[0]


def test_seeds_that_all_agree_do_not_make_effects_depend_on_each_other(made_up):
    scores = {row: 0.1 + 0.1 * len(changes) for row, changes in made_up.ROWS.items()}
    assert Findings(made_up.study_of(runs_at(made_up, scores, 0))).effects.p_value is None


def test_only_the_scenes_that_have_objects_count(made_up):
    truth, sequence = made_up.flights(np.random.default_rng(0), 20)
    scorer = PrimaryScorer(dataclasses.replace(truth, boxes=truth.boxes[sequence == 0]), AITOD, "mAP50")
    assert (scorer.scenes, scorer.effective_scenes) == (20, 1)

    boxes = scorer.truth.boxes
    found = Detections(boxes.image, boxes.label, boxes.xywh, np.ones(len(boxes)))
    runs = {row: [made_up.result_of(0.5, primary=scorer.of(found))] * 3 for row in "AB"}
    assert "but all scored objects are in one scene" in summary(Findings(made_up.study_of(runs)))[0]
