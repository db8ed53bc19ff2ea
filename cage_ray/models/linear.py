"""Matrix products for inference: weights laid out once, in the chosen precision."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from cage_ray.models.hardware import Compute

_BLOCK = 128
_RESCORED_CANDIDATES = 4
_SCORED_POSITIONS_AT_A_TIME = 512


class FastLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.then_gelu = False
        self.bias = None if bias is None else bias.detach().to(dtype)
        self.weight = weight.detach().to(dtype).contiguous()
        onednn = torch.ops.mkldnn
        self.reordered = (
            weight.is_cpu
            and torch.backends.mkldnn.is_available()
            and (dtype == torch.float32 or onednn._is_mkldnn_bf16_supported())
        )
        if self.reordered:
            self.weight = onednn._reorder_linear_weight(self.weight, 256)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self.dtype)
        if self.reordered:
            after: tuple = ("gelu", [], "tanh") if self.then_gelu else ("none", [], "")
            return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, *after)
        return functional.linear(inputs, self.weight, self.bias)


def speed_up_layers(model: nn.Module, compute: Compute) -> None:
    """Only products inside the layers change precision: the residual stream stays in fp32."""
    for name, module in list(model.named_modules()):
        in_a_layer = any(part.isdigit() for part in name.split("."))
        if in_a_layer and isinstance(module, nn.Linear | Conv1D):
            weight = module.weight.T if isinstance(module, Conv1D) else module.weight
            model.set_submodule(name, FastLinear(weight, module.bias, compute.dtype))
    for module in list(model.modules()):
        # GPT-2's activation is applied while each tile of the product is still in the cache.
        first, activation = getattr(module, "c_fc", None), getattr(module, "act", None)
        if (
            isinstance(first, FastLinear)
            and first.reordered
            and getattr(activation, "approximate", None) == "tanh"
        ):
            first.then_gelu, module.act = True, nn.Identity()


class Vocabulary:
    """The output layer. GPT-2's logits lie near -100, where bf16 cannot tell them apart.

    Taking the mean row from every row moves them to 0, and changes no probability.
    """

    def __init__(self, weight: Tensor, compute: Compute) -> None:
        self._weight = weight.detach()
        self._mean_row = self._weight.mean(0)
        self._exact = compute.precision == "fp32"
        size, extra = len(weight), -len(weight) % _BLOCK
        centred = functional.pad(self._weight - self._mean_row, (0, 0, 0, extra))
        bias = functional.pad(weight.new_zeros(size), (0, extra), value=-1e30)
        self._logits = FastLinear(centred, bias, compute.dtype)

    def logits(self, hidden: Tensor) -> Tensor:
        return self._logits(hidden)[:, : len(self._weight)]

    def likeliest(self, hidden: Tensor) -> Tensor:
        # A maximum is vectorised and its place is not, so places are sought in a few blocks only.
        blocks = self._logits(hidden).unflatten(1, (-1, _BLOCK))
        count = 1 if self._exact else min(_RESCORED_CANDIDATES, blocks.size(1))
        best_blocks = blocks.amax(2).topk(count).indices
        places = blocks.take_along_dim(best_blocks[..., None], 1).flatten(1).topk(count).indices
        candidates = best_blocks.gather(1, places // _BLOCK) * _BLOCK + places % _BLOCK
        if self._exact:
            return candidates[:, 0]
        best = self._exact_logits(hidden[:, None], candidates).argmax(1, keepdim=True)
        return candidates.gather(1, best)[:, 0]

    def logprobs(self, hidden: Tensor, places: Tensor | slice, tokens: Tensor) -> Tensor:
        """The log-probability of each token after the hidden state at its place."""
        totals = [
            self._logits(part).float().logsumexp(1)
            for part in hidden.split(_SCORED_POSITIONS_AT_A_TIME)
        ]
        return self._exact_logits(hidden[places], tokens) - torch.cat(totals)[places]

    def _exact_logits(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        return ((self._weight[tokens] - self._mean_row) * hidden).sum(-1)
