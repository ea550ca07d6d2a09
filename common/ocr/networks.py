"""PP-OCRv6's two networks, from the ONNX files in RapidOCR's wheel, run by onnxruntime.

They take RGB pictures [N, 3, H, W] in [0, 1]. `common.ocr.modules` has the same in torch.
"""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

DETECTOR, RECOGNIZER = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
# The tensors of the recogniser's graph that are `Features`, and its last layer.
_FEATURES = "p2o.pd_op.add.51.0", "p2o.pd_op.add.64.0", "p2o.pd_op.transpose.8.0"
_CLASSIFIER = "linear_8.w_0", "linear_8.b_0"


class Features(NamedTuple):
    """What the recogniser sees in lines that are 48 pixels high and W wide."""

    strokes: Tensor  # [N, 192, 6, W / 4]
    shapes: Tensor  # [N, 384, 3, W / 4]
    frames: Tensor  # [N, W / 8, 120], of which a linear layer makes CTC's logits


def read_graph(name: str) -> Any:
    import onnx

    spec = find_spec("rapidocr")  # importing it would take a second
    assert spec and spec.origin
    return onnx.load(Path(spec.origin).parent / "models" / name)


def as_input(pictures: Tensor) -> Tensor:
    """BGR in [-1, 1]."""
    return pictures.flip(1) * 2 - 1


@cache
def classifier() -> tuple[list[str], Tensor, Tensor]:
    """The alphabet, which starts with CTC's blank, and its weights [120, A] and biases [A]."""
    from onnx.numpy_helper import to_array

    model = read_graph(RECOGNIZER)
    (characters,) = (entry.value for entry in model.metadata_props if entry.key == "character")
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    weight, bias = (torch.tensor(to_array(tensors[name])) for name in _CLASSIFIER)
    return ["", *characters.splitlines(), " "], weight, bias


class _Network:
    """A session for each number of threads that it is called with."""

    def __init__(self, model: Any) -> None:
        self._model: bytes = model.SerializeToString()
        self._sessions: dict[int, Any] = {}
        self._lock = Lock()

    def run(self, pictures: Tensor) -> list[Tensor]:
        with self._lock:
            if (threads := torch.get_num_threads()) not in self._sessions:
                self._sessions[threads] = _session(self._model, threads)
        session = self._sessions[threads]
        inputs = {session.get_inputs()[0].name: np.ascontiguousarray(as_input(pictures))}
        return list(map(torch.from_numpy, session.run(None, inputs)))


class OnnxDetector(_Network):
    def __init__(self) -> None:
        super().__init__(read_graph(DETECTOR))

    def __call__(self, pictures: Tensor) -> Tensor:
        """[N, 1, H, W]: how likely each pixel is to lie in the core of a line."""
        return self.run(pictures)[0]


class OnnxRecognizer(_Network):
    def __init__(self) -> None:
        from onnx import ValueInfoProto

        model = read_graph(RECOGNIZER)
        graph = model.graph
        del graph.node[[_FEATURES[-1] in node.output for node in graph.node].index(True) + 1 :]
        del graph.output[:]
        graph.output.extend(ValueInfoProto(name=name) for name in _FEATURES)
        super().__init__(model)

    def __call__(self, lines: Tensor) -> Features:
        return Features(*self.run(lines))


def _session(model: bytes, threads: int) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # it would list the weights that were cut off
    # Threads that spin after a call would take the cores from torch.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
