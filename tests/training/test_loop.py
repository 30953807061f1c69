from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the `training` extra")

import torch

from shared.errors import InputError
from training.loop import Plan, Task, fit
from training.store import JOBS_PER_COMMIT, TUNING, Entry, build_store

PLAN = Plan(steps=30, batch=8, rate=0.1, save_every=7)


@dataclass(frozen=True)
class Point:
    x: np.ndarray
    y: float
    name: str
    unknown: np.ndarray | None = None


def point(number):
    if number == 5:
        raise InputError("the fifth file is damaged")
    x = np.random.default_rng(number).normal(size=3).astype(np.float32)
    return [Entry(Point(x, float(x.sum()), f"n°{number}"), [(TUNING if number % 4 == 0 else "all", number)])]


def jobs(count):
    return (partial(point, number) for number in range(count))


class Summing(Task):
    """Its batches depend on its losses, as the blood networks' do."""

    def __init__(self, store, interrupted_at=None):
        self.store, self.identity, self.steps_left = store, store.path.name, interrupted_at or np.inf

    def batch(self, rng, size, priorities):
        ids = sorted((self.store.pick("all", rng)[0] for _ in range(2 * size)), key=lambda id: priorities.get(id, 1))
        points = [self.store.load(id, Point) for id in ids[size:]]
        return [np.stack([one.x for one in points]), np.float32([[one.y] for one in points]), np.array(ids[size:])]

    def loss(self, network, batch, priorities):
        self.steps_left -= 1
        if not self.steps_left:
            raise KeyboardInterrupt
        x, y, ids = batch
        errors = (network(x) - y).square()
        priorities.update(zip(ids.tolist(), errors[:, 0].tolist(), strict=True))
        return errors.mean()

    def validate(self, network):
        return f"{len(list(self.store.tuning(Point, 4)))} points"


@pytest.fixture
def store(tmp_path):
    return build_store(tmp_path, "points", jobs(40))


def trained(task, plan, checkpoint):
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 16), torch.nn.BatchNorm1d(16), torch.nn.Dropout(0.1), torch.nn.Linear(16, 1)
    return fit(torch.nn.Sequential(*layers), task, plan, checkpoint)


def weights(network):
    return {name: values.tolist() for name, values in network.state_dict().items()}


def test_neither_an_interruption_nor_workers_change_a_bit(store, tmp_path, capsys):
    straight = trained(Summing(store), PLAN, tmp_path / "straight.pt")
    assert straight(torch.tensor([[1.0, 0.5, -0.5]])).item() == pytest.approx(1, abs=0.4)
    with pytest.raises(KeyboardInterrupt):
        trained(Summing(store, interrupted_at=18), PLAN, tmp_path / "resumed.pt")
    resumed = trained(Summing(store), replace(PLAN, workers=1), tmp_path / "resumed.pt")
    assert "resuming after step 14" in capsys.readouterr().out
    assert weights(resumed) == weights(straight)
    assert weights(trained(Summing(store), PLAN, tmp_path / "resumed.pt")) == weights(straight)
    assert weights(trained(Summing(store), replace(PLAN, seed=1), tmp_path / "other.pt")) != weights(straight)


def test_a_run_is_not_resumed_on_other_data_or_with_other_options(store, tmp_path):
    trained(Summing(store), PLAN, tmp_path / "run.pt")
    for other_store, plan in ((store, replace(PLAN, steps=31)), (build_store(tmp_path, "more", jobs(41)), PLAN)):
        with pytest.raises(InputError, match="Choose a new folder"):
            trained(Summing(other_store), plan, tmp_path / "run.pt")


def test_a_run_that_diverges_says_so_and_saves_nothing(store, tmp_path):
    with pytest.raises(InputError, match="lower --rate"):
        trained(Summing(store), replace(PLAN, rate=1e30), tmp_path / "run.pt")
    assert not (tmp_path / "run.pt").exists()


def test_a_store_gives_back_what_went_in_and_reports_what_did_not(tmp_path, capsys):
    store = build_store(tmp_path, "points", jobs(9))
    assert store.sizes == {"all": 5, TUNING: 3}
    assert "the fifth file is damaged" in capsys.readouterr().out
    example_id, number = store.pick("all", np.random.default_rng(0))
    loaded, given = store.load(example_id, Point), point(number)[0].example
    assert (loaded.x.tolist(), loaded.y, loaded.name, loaded.unknown) == (given.x.tolist(), given.y, given.name, None)
    assert [one.name for one in store.tuning(Point, 10)] == ["n°0", "n°4", "n°8"]


def test_an_interrupted_store_goes_on_and_holds_each_example_once(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    def interrupted():
        yield from jobs(JOBS_PER_COMMIT + 3)
        yield interrupt

    with pytest.raises(KeyboardInterrupt):
        build_store(tmp_path / "resumed", "points", interrupted())
    resumed, straight = (build_store(tmp_path / name, "points", jobs(80)) for name in ("resumed", "straight"))
    assert resumed.sizes == straight.sizes
    assert [one.name for one in resumed.tuning(Point, 80)] == [one.name for one in straight.tuning(Point, 80)]
