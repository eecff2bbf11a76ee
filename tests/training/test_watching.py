import pandas as pd
import pytest
import torch

from bench.training import loop

CPU = torch.device("cpu")


@pytest.fixture
def stopped_and_resumed(make_job, monkeypatch):
    """The run, and the epochs that its CSV file listed when it stopped in its third."""
    job, train_epoch = make_job(epochs=3), loop.Trainer.train_epoch
    with monkeypatch.context() as stopping, pytest.raises(ZeroDivisionError):
        stopping.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 3600)  # so the second epoch is trained twice
        stopping.setattr(loop.Trainer, "train_epoch", lambda self, n, _: 1 / 0 if n == 2 else train_epoch(self, n))
        job.run(CPU, "Row")
    listed = pd.read_csv(job.folder / "history.csv")["epoch"].tolist()
    return job.run(CPU, "Row"), listed


def test_the_csv_grows_by_the_epoch_and_ends_as_the_record(stopped_and_resumed):
    run, listed = stopped_and_resumed
    assert listed == [1, 2]
    pd.testing.assert_frame_equal(pd.read_csv(run.folder / "history.csv"), pd.DataFrame(run.record["history"]))


def test_tensorboard_reads_each_epoch_once(request):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run, _ = request.getfixturevalue("stopped_and_resumed")
    events = reading.EventAccumulator(str(run.folder / "tensorboard")).Reload().Scalars("box")
    assert [each.step for each in events] == [1, 2, 3]
    assert [each.value for each in events] == pytest.approx([each["box"] for each in run.record["history"]])
