"""POCA: GRPO post-training on several rewards, with Pareto selection and a curriculum."""

from typing import TYPE_CHECKING

from common.lazy import exports

if TYPE_CHECKING:
    from poca.pareto import advantages, pareto_sets

__all__ = ["advantages", "pareto_sets"]
__getattr__ = exports(__name__, dict.fromkeys(__all__, "pareto"))
