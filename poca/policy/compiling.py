"""Compiling a network's repeated blocks. One block is compiled, and all the others reuse it."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from common.console import warn
from common.processes import is_first_process

# A block has a graph for each kind of pass: in fp8, plain, or with gradients, and with a text mask
# or without, for one picture or several. Past its own limit of 8, torch would go on eagerly.
MAX_GRAPHS = 64


def repeated_blocks(network: Any) -> list[nn.Module]:
    kinds = getattr(network, "_repeated_blocks", ()) or getattr(network, "_no_split_modules", ())
    return [module for module in network.modules() if type(module).__name__ in (kinds or ())]


def compile_blocks(blocks: Sequence[nn.Module], device: torch.device) -> bool:
    """For any batch, picture size and prompt length. False if this machine cannot compile."""
    from torch.fx.experimental import _config as shapes

    try:
        torch.compile(lambda x: 2 * x + 1)(torch.ones(2, device=device))
    except RuntimeError as error:
        if is_first_process():
            warn(f"torch.compile does not work here, so steps run eagerly: {_cause(error)}")
        return False
    torch._dynamo.config.recompile_limit = MAX_GRAPHS
    shapes.use_duck_shape = False  # else sizes that are equal at first are taken to be so always
    warnings.filterwarnings("ignore", "Torchinductor does not support code generation for complex")
    for block in blocks:
        # Only `forward`, so that the hooks which gather a sharded block stay outside.
        compiled = torch.compile(block.forward, dynamic=True)
        block.forward = partial(_without_views, compiled)  # type: ignore[method-assign]
    return True


def _without_views(forward: Any, *args: Any, **kwargs: Any) -> Any:
    """The first block's inputs are views and the others' are not, which would double the graphs."""
    args, kwargs = tree_map_only(
        Tensor, lambda x: x if x.requires_grad else x.detach(), (args, kwargs)
    )
    return forward(*args, **kwargs)


def _cause(error: Exception) -> str:
    return str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
