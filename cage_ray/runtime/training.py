"""Starts a training job on Ray Train."""

import os
from dataclasses import replace
from functools import partial

from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from cage_ray.errors import InputError
from cage_ray.runtime.jobs import TrainingJob
from cage_ray.runtime.placement import Placement, place_training, require_shared
from cage_ray.runtime.process_group import ProcessGroupConfig
from cage_ray.runtime.progress import Report, run_with_progress
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome
from cage_ray.terminal import ProgressBar

_RESTARTS = 3


def train(job: TrainingJob, folder: StageFolder) -> Outcome:
    placement = place_training(job.workers, job.device)
    precision = folder.claim(precision=placement.precision(job.precision))["precision"]
    require_shared(folder.address)
    zero_stage = job.zero_stage
    if zero_stage is None:
        zero_stage = 0 if placement.workers == 1 else 1
    job = replace(job, precision=precision, zero_stage=zero_stage)
    bar = ProgressBar(job.title, job.steps, "steps")
    outcome = run_with_progress(partial(_fit, job, folder, placement), bar)
    outcome.precision = precision
    outcome.hardware = placement.record() | {"zero_stage": zero_stage}
    return outcome


def _fit(job: TrainingJob, folder: StageFolder, placement: Placement, report: Report) -> Outcome:
    # Workers wait for the controller at each checkpoint and at the end.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.25")
    scratch = folder.scratch
    # Given a bare s3:// path, Ray would use Arrow's client in place of s3fs.
    filesystem = None if scratch.is_local else PyFileSystem(FSSpecHandler(scratch.filesystem))

    def on_each_worker() -> Outcome | InputError:
        from cage_ray.runtime.training_loop import TrainingLoop

        try:
            return TrainingLoop(job, placement.gpu, report).run(folder.address)
        except InputError as error:
            return error  # Raised, it would be retried.

    result = DataParallelTrainer(
        on_each_worker,
        backend_config=ProcessGroupConfig(placement.gpu),
        scaling_config=ScalingConfig(
            num_workers=placement.workers,
            use_gpu=placement.gpu,
            resources_per_worker={"CPU": placement.cpus, "GPU": int(placement.gpu)},
        ),
        run_config=RunConfig(
            # Ray resumes by name, and a DeepSpeed checkpoint fits only the workers that wrote it.
            name=f"zero-{job.zero_stage}-workers-{placement.workers}",
            worker_runtime_env=placement.environment,
            storage_path=scratch.path,
            storage_filesystem=filesystem,
            checkpoint_config=CheckpointConfig(num_to_keep=1),
            failure_config=FailureConfig(max_failures=_RESTARTS, controller_failure_limit=10),
        ),
    ).fit()
    if isinstance(result.return_value, InputError):
        raise result.return_value
    return result.return_value
