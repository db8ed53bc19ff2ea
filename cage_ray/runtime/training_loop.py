"""The one training loop, as each worker runs it.

Every worker works out the same global batches from the seed, and takes its share of each.
The order of the data, the learning rate and dropout all follow from the step's number, so a
checkpoint needs only the weights, the optimizer and the history.
"""

import json
import math
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import ray.train
import torch
from torch import distributed

from cage_ray.errors import InputError
from cage_ray.models.batching import deal, epoch_batches, learning_rate_factor
from cage_ray.models.loading import save
from cage_ray.runtime.checkpoints import Checkpoint, save_checkpoint
from cage_ray.runtime.engine import start_engine, whole_parameters
from cage_ray.runtime.jobs import TrainingJob
from cage_ray.runtime.placement import Placement
from cage_ray.runtime.progress import Report
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import HISTORY, Outcome


class _Examples:
    def __init__(self, items: Sequence[Any], budget: int) -> None:
        self.items, self._budget = items, budget
        self._sizes = [item.size for item in items]

    def weight(self, indices: Iterable[int]) -> int:
        return sum(self.items[index].weight for index in indices)

    def passes(self, indices: Iterable[int]) -> Iterator[tuple[list[Any], float]]:
        """This worker's passes. With nothing to do, it runs a stand-in that counts for 0."""
        hands = deal(indices, self._sizes, distributed.get_world_size(), self._budget)
        for batch in hands[distributed.get_rank()]:
            yield [self.items[index] for index in batch or [0]], float(bool(batch))


class TrainingLoop:
    def __init__(
        self, job: TrainingJob, placement: Placement, folder: StageFolder, report: Report
    ) -> None:
        self._job, self._placement, self._folder = job, placement, folder
        self._rank, gpu = distributed.get_rank(), placement.gpu
        self._report = report if self._rank == 0 else lambda *progress: None
        self._device = f"cuda:{ray.train.get_context().get_local_rank()}" if gpu else "cpu"
        if gpu:
            torch.cuda.set_device(self._device)
        if gpu and job.precision == "bf16":
            torch.set_float32_matmul_precision("high")  # For the products left in fp32.
        torch.manual_seed(job.seed)  # Before loading, since a new head is drawn at random.
        self._objective = job.make_objective(job.models[0].fetch(), job.compute(self._device))
        self._train, self._dev = (
            _Examples(self._objective.encode(items), self._objective.pass_tokens)
            for items in (job.train, job.dev)
        )
        self._zero_stage = int(placement.workers > 1) if job.zero_stage is None else job.zero_stage
        self._history: dict[str, list[Any]] = {"loss": [], "dev": []}
        self._start_engine()

    def _start_engine(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            checkpoint = Checkpoint(self._folder.checkpoints, Path(scratch), self._device)
            if checkpoint.history:
                checkpoint.load_weights(self._objective)
            self._engine = start_engine(self._objective, self._job, self._zero_stage)
            if checkpoint.history:
                self._step([0], learning_rate=0)  # Makes Adam's state, and moves no weight.
                checkpoint.load_optimizer(self._engine)
                self._history = checkpoint.history

    def run(self) -> None:
        job = self._job
        first_step = done = len(self._history["loss"])
        self._report("training", done)
        started = checkpointed = time.monotonic()
        for batch in islice(self._batches(), first_step, job.steps):
            rate = job.learning_rate * learning_rate_factor(done, job.steps, job.warmup)
            self._history["loss"].append(loss := self._step(batch, rate))
            done += 1
            self._report("training", done, f"loss {loss:.3f}")
            if job.dev and (done % job.steps_per_epoch == 0 or done == job.steps):
                self._history["dev"].append({"step": done, **self._evaluate()})
            # Clocks differ, and either all workers save or none does.
            [due] = self._sum([time.monotonic() - checkpointed >= job.checkpoint_seconds])
            if due and done < job.steps:
                save_checkpoint(self._folder.checkpoints, done, self._engine, self._history)
                distributed.barrier()  # So that the others do not count the upload's time.
                checkpointed = time.monotonic()
        self._export(self._results(first_step, time.monotonic() - started))

    def _batches(self) -> Iterator[list[int]]:
        job = self._job
        for epoch in count():
            yield from epoch_batches(len(job.train), job.batch_size, job.seed, epoch)

    def _step(self, batch: list[int], learning_rate: float) -> float:
        job, engine, step = self._job, self._engine, len(self._history["loss"])
        torch.manual_seed(np.random.SeedSequence([job.seed, step, self._rank]).generate_state(1)[0])
        for group in engine.optimizer.param_groups:
            group["lr"] = learning_rate
        engine.train()
        own_loss, weight = 0.0, self._train.weight(batch)
        for examples, counts in self._train.passes(batch):
            share = engine(examples).loss * counts / weight
            # DeepSpeed averages gradients over workers, and these shares must be added.
            engine.backward(share * distributed.get_world_size())
            own_loss += share.detach()
        [loss] = self._sum([own_loss])
        if not math.isfinite(loss):
            raise InputError(f"The loss became {loss} at step {step + 1}. Lower --learning-rate.")
        engine.step()
        return loss

    @torch.no_grad()
    def _evaluate(self) -> dict[str, float]:
        self._engine.eval()
        everything = range(len(self._dev.items))
        sums = torch.zeros(2, dtype=torch.float64, device=self._device)
        for examples, counts in self._dev.passes(everything):
            sums += torch.stack(self._engine(examples)) * counts
            self._report("training", len(self._history["loss"]), "scoring dev")
        loss, correct = self._sum(sums / self._dev.weight(everything))
        return self._objective.dev_results(loss, correct)

    def _sum(self, values: Any) -> list[float]:
        total = torch.as_tensor(values, dtype=torch.float64, device=self._device)
        distributed.all_reduce(total)
        return total.tolist()

    def _results(self, first_step: int, seconds: float) -> dict[str, Any]:
        last_epoch = self._history["loss"][-self._job.steps_per_epoch :]
        last_dev = self._history["dev"][-1] if self._history["dev"] else {}
        return {
            "examples": len(self._train.items),
            "truncated": sum(item.truncated for item in self._train.items),
            "steps": self._job.steps,
            "steps_resumed": first_step,
            "loop_seconds": seconds,
            "train_loss": sum(last_epoch) / len(last_epoch),
            **{name: value for name, value in last_dev.items() if name != "step"},
        }

    def _export(self, results: dict[str, Any]) -> None:
        objective = self._objective
        hardware = self._placement.record() | {"zero_stage": self._zero_stage}
        outcome = Outcome(results=results, precision=self._job.precision, hardware=hardware)
        with tempfile.TemporaryDirectory() as scratch, whole_parameters(self._engine):
            # No loss has been taken since the last step.
            if not all(parameter.isfinite().all() for parameter in objective.parameters()):
                raise InputError("The last step left weights of inf or nan. Lower --learning-rate.")
            if self._rank == 0:
                save(objective.model, objective.tokenizer, self._job.memory, Path(scratch))
                (Path(scratch) / HISTORY).write_text(json.dumps(self._history))
                self._folder.offer_model(Path(scratch), outcome)
