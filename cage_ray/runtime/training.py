"""Runs a training job on Ray Train, and starts it again on whatever nodes a failure leaves."""

import os
import uuid
from contextlib import closing
from dataclasses import replace
from functools import partial

from ray.exceptions import RayError
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from cage_ray.errors import InputError, as_failure, is_out_of_memory, without_secrets
from cage_ray.runtime.datasets import arrow_filesystem
from cage_ray.runtime.jobs import TrainingJob
from cage_ray.runtime.placement import Placement, place_training
from cage_ray.runtime.process_group import ProcessGroupConfig
from cage_ray.runtime.progress import MOST_RESTARTS, Report, run_with_progress
from cage_ray.runtime.reach import require_writable_by_workers, within_reach
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome
from cage_ray.terminal import ProgressBar, say


def train(job: TrainingJob, folder: StageFolder) -> Outcome:
    placement = place_training(job)
    require_writable_by_workers(folder.address)
    precision = folder.claim(precision=placement.precision(job.precision))["precision"]
    job = replace(job, precision=precision, models=within_reach(job.models, folder))
    failures, saved = 0, folder.checkpoints.entries()
    while not folder.has_model_on_offer():
        try:
            with closing(ProgressBar(job.title, job.steps, "steps")) as bar:
                run_with_progress(partial(_fit, job, folder, placement), bar, job.stall_seconds)
            continue
        except (TrainingFailedError, RayError) as error:
            causes = list(getattr(error, "worker_failures", {}).values()) or [error]
        if any(map(is_out_of_memory, causes)):
            job = job.with_smaller_batches()
            say(f"{job.title}: out of memory, so its batches are split")
        else:
            before, saved = saved, folder.checkpoints.entries()
            failures = failures + 1 if saved == before else 1
            found = [as_failure(cause) for cause in causes]
            failure = next((item for item in found if isinstance(item, InputError)), found[0])
            if isinstance(failure, InputError) or failures > MOST_RESTARTS:
                raise failure from causes[0]
            say(f"{job.title}: a worker failed, so training goes on from its last checkpoint")
            say(f"  {without_secrets(failure)}")
        placement = place_training(job)
    return folder.accept_model()


def _fit(job: TrainingJob, folder: StageFolder, placement: Placement, report: Report) -> None:
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")

    def on_each_worker() -> None:
        from cage_ray.runtime.training_loop import TrainingLoop

        TrainingLoop(job, placement, folder, report).run()

    DataParallelTrainer(
        on_each_worker,
        backend_config=ProcessGroupConfig(placement.gpu),
        scaling_config=ScalingConfig(
            num_workers=placement.workers,
            use_gpu=placement.gpu,
            resources_per_worker={"CPU": placement.cpus, "GPU": int(placement.gpu)},
        ),
        run_config=RunConfig(
            name=f"ray-{uuid.uuid4().hex}",
            worker_runtime_env=placement.environment,
            storage_path=folder.scratch.path,
            storage_filesystem=arrow_filesystem(folder.scratch),
            # Ray's own restarts would wait for ever for as many workers as before.
            failure_config=FailureConfig(
                max_failures=0, controller_failure_limit=0, max_preemption_failures=0
            ),
        ),
    ).fit()
