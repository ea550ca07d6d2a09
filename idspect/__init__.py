"""IDSpect: a text reward that reads the components inside each Chinese character."""

from typing import TYPE_CHECKING

from common.lazy import exports

if TYPE_CHECKING:
    from idspect.inspector import Inspector
    from idspect.lexicon import decompose
    from idspect.plugins.metric import IDSpectScore
    from idspect.scoring import ids_reward, semantic_reward

__all__ = ["IDSpectScore", "Inspector", "decompose", "ids_reward", "semantic_reward"]
__getattr__ = exports(
    __name__,
    {
        "IDSpectScore": "plugins.metric",
        "Inspector": "inspector",
        "decompose": "lexicon",
        "ids_reward": "scoring",
        "semantic_reward": "scoring",
    },
)
