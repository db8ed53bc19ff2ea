"""The DeepSpeed engine around an objective."""

from collections.abc import Iterable, Iterator
from typing import Any

import deepspeed
import torch
from deepspeed import utils
from torch import Tensor

from cage_ray.runtime.jobs import TrainingJob

MOMENTS = ("exp_avg", "exp_avg_sq")

_GRADIENT_CLIPPING = 1.0
_BUCKET_ELEMENTS = 2**25


def start_engine(objective: torch.nn.Module, job: TrainingJob, zero_stage: int) -> Any:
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
            "zero_optimization": {"stage": zero_stage, "reduce_bucket_size": _BUCKET_ELEMENTS},
        },
    )
    if zero_stage == 0 and torch.distributed.get_world_size() == 1:
        engine.enable_backward_allreduce = False  # It would copy every gradient for nothing.
    return engine


def whole_parameters(engine: Any) -> Any:
    """A context that every worker must enter. Outside it, ZeRO-3's parameters are empty."""
    return deepspeed.zero.GatheredParameters(list(engine.module.parameters()))


def whole_state(engine: Any) -> Iterator[tuple[str, Tensor]]:
    """Each parameter, and Adam's moments for it. Every worker must go through them all."""
    _link_moments(engine)
    for name, parameter in engine.module.named_parameters():
        if engine.zero_optimization():
            yield name, utils.safe_get_full_fp32_param(parameter)
            for moment in MOMENTS:
                yield f"{name}/{moment}", utils.safe_get_full_optimizer_state(parameter, moment)
        else:
            yield name, parameter.detach()
            state = engine.basic_optimizer.state.get(parameter)  # None if it has no gradient.
            yield from ((f"{name}/{moment}", state[moment]) for moment in MOMENTS if state)


def adam_steps(engine: Any) -> int:
    return max(int(state["step"]) for state in engine.basic_optimizer.state.values() if state)


def set_moments(engine: Any, moments: Iterable[tuple[Tensor, str, Tensor]], steps: int) -> None:
    """Adam has no state to set until it has taken a step."""
    _link_moments(engine)
    states = engine.basic_optimizer.state
    for parameter, moment, value in moments:
        if engine.zero_optimization():
            utils.safe_set_full_optimizer_state(parameter, value, moment)
        elif states.get(parameter):
            states[parameter][moment].copy_(value)
    for state in filter(None, states.values()):
        state["step"].fill_(steps)


def _link_moments(engine: Any) -> None:
    """ZeRO 1 and 2 link parameters to their moments after one group's step, and miss the other."""
    if engine.zero_optimization_stage() in (1, 2):
        engine.optimizer._relink_hp_params_optimizer_state()
