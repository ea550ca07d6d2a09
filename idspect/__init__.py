"""IDSpect: a text reward that reads the components inside each Chinese character."""

from typing import TYPE_CHECKING

from common.lazy import exports

if TYPE_CHECKING:
    from idspect.judge.inspector import Inspector
    from idspect.judge.scoring import ids_reward, semantic_reward
    from idspect.lexicon.table import decompose
    from idspect.plugins.metric import IDSpectScore

__all__ = ["IDSpectScore", "Inspector", "decompose", "ids_reward", "semantic_reward"]
__getattr__ = exports(
    __name__,
    {
        "IDSpectScore": "plugins.metric",
        "Inspector": "judge.inspector",
        "decompose": "lexicon.table",
        "ids_reward": "judge.scoring",
        "semantic_reward": "judge.scoring",
    },
)
