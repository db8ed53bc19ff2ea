import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cage_ray.models.batching import deal, epoch_batches, learning_rate_factor
from cage_ray.models.dropout import dropout


@given(st.lists(st.integers(1, 50), min_size=1), st.integers(1, 5), st.integers(1, 120))
def test_dealing_loses_nothing_and_keeps_workers_in_step(sizes, workers, budget):
    hands = deal(range(len(sizes)), sizes, workers, budget)
    batches = [batch for hand in hands for batch in hand]
    assert len({len(hand) for hand in hands}) == 1
    assert sorted(index for batch in batches for index in batch) == list(range(len(sizes)))
    for batch in batches:
        assert len(batch) <= 1 or len(batch) * max(sizes[index] for index in batch) <= budget


@given(st.integers(1, 100), st.integers(1, 40))
def test_an_epoch_has_each_example_once(count, batch_size):
    batches = epoch_batches(count, batch_size, seed=1, epoch=2)
    assert sorted(index for batch in batches for index in batch) == list(range(count))


def test_no_step_has_a_learning_rate_of_zero():
    factors = [learning_rate_factor(step, 5, warmup=0.2) for step in range(5)]
    assert factors == [0.5, 1, 0.75, 0.5, 0.25]


def test_dropout_has_its_rate_keeps_the_mean_and_follows_the_seed():
    ones = torch.ones(1001, 999)
    torch.manual_seed(0)
    first, second = dropout(ones, 0.1), dropout(ones, 0.1)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones, 0.1), first)
    assert not torch.equal(first, second)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert first.mean() == pytest.approx(1, abs=0.002)
