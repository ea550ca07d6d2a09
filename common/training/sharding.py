"""FSDP2 for a frozen network with a small trainable part."""

from typing import Any

from lightning.pytorch.strategies import ModelParallelStrategy, Strategy
from torch.distributed.fsdp import fully_shard


def shard_frozen(network: Any, mesh: Any) -> None:
    """Split the frozen weights between the ranks. Each rank keeps all the trainable ones.

    Gradients, the optimiser and checkpoints are then just as under DDP.
    """
    trainable = {parameter for parameter in network.parameters() if parameter.requires_grad}
    for parameter in set(network.parameters()) - trainable:
        parameter.data = parameter.data.contiguous()
    kinds = network._no_split_modules or ()  # how diffusers names a model's blocks
    blocks = [module for module in network.modules() if type(module).__name__ in kinds]
    for module in [*reversed(blocks), network]:
        fully_shard(module, mesh=mesh, ignored_params=trainable)


class FrozenShardsStrategy(ModelParallelStrategy):
    """For `shard_frozen`. Nothing that is saved is sharded, so checkpoints take the plain way."""

    optimizer_state = Strategy.optimizer_state
    save_checkpoint = Strategy.save_checkpoint
    load_checkpoint = Strategy.load_checkpoint
    load_optimizer_state_dict = Strategy.load_optimizer_state_dict
    lightning_restore_optimizer = True

    def __init__(self, ranks: int) -> None:
        super().__init__(data_parallel_size=ranks, tensor_parallel_size=1)

    def lightning_module_state_dict(self) -> dict[str, Any]:
        return {}  # the module saves its trainable part itself
