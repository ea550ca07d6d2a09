"""For torchmetrics."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torchmetrics import MeanMetric

from common.ocr.pictures import ImageLike
from idspect.judge.inspector import Inspector
from idspect.judge.scoring import Text


class IDSpectScore(MeanMetric):
    """The mean reward over all pictures, of all ranks."""

    higher_is_better = True  # type: ignore[assignment]

    def __init__(self, inspector: Inspector | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.inspector = inspector or Inspector()

    def update(  # type: ignore[override]
        self, images: Sequence[ImageLike] | Tensor, texts: Sequence[Text]
    ) -> None:
        super().update(self.mean_value.new_tensor(self.inspector.score(images, texts)))
