"""The DeepSpeed engine around an objective."""

from typing import Any

import deepspeed
import torch

from cage_ray.runtime.jobs import TrainingJob

_GRADIENT_CLIPPING = 1.0
_BUCKET_ELEMENTS = 2**25


def start_engine(objective: torch.nn.Module, job: TrainingJob) -> Any:
    # On a CPU DeepSpeed would compile this operator first, and under Ray never use it.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    parameters = list(objective.parameters())
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": job.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    engine, *_ = deepspeed.initialize(
        model=objective,
        optimizer=torch.optim.AdamW(groups, lr=job.learning_rate, fused=True),
        config={
            # The loop forms batches and decides when to step.
            "train_micro_batch_size_per_gpu": 1,
            "managed_gradient_accumulation": False,
            "gradient_clipping": _GRADIENT_CLIPPING,
            "zero_optimization": {"stage": job.zero_stage, "reduce_bucket_size": _BUCKET_ELEMENTS},
        },
    )
    if job.zero_stage == 0 and torch.distributed.get_world_size() == 1:
        engine.enable_backward_allreduce = False  # It would copy every gradient for nothing.
    return engine


def whole_parameters(engine: Any) -> Any:
    """A context that every worker must enter. Outside it, ZeRO-3's parameters are empty."""
    return deepspeed.zero.GatheredParameters(list(engine.module.parameters()))
