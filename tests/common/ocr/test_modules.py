import numpy as np
import pytest
import torch
from helpers import draw_text
from torchvision.transforms.functional import to_tensor

from common.ocr.engine import Ocr, shared_ocr
from common.ocr.modules import Detector
from common.ocr.networks import OnnxDetector, classifier

SIGN = draw_text({(20, 2): "欢迎光临", (20, 60): "Open 24h"}, (224, 128), 32, ground="orange")


@pytest.fixture(scope="module")
def in_torch():
    return Ocr(torch.accelerator.current_accelerator(True) or torch.device("cpu"), in_torch=True)


def test_the_modules_equal_the_onnx_files(in_torch):
    picture = to_tensor(SIGN)[None]
    torch.testing.assert_close(Detector()(picture), OnnxDetector()(picture), atol=1e-3, rtol=0)
    line, tolerance = picture[:, :, :48], 1e-3 if in_torch.device.type == "cpu" else 0.1  # TF32
    ours = [part.cpu() for part in in_torch.recognizer(line.to(in_torch.device))]
    torch.testing.assert_close(ours, [*shared_ocr().recognizer(line)], atol=tolerance, rtol=0)
    for engine in in_torch, shared_ocr():
        read = engine.read([np.array(SIGN)] * 2)
        assert [[box.text for box in boxes] for boxes in read] == [["欢迎光临", "Open 24h"]] * 2


def test_a_step_along_the_gradient_makes_a_text_likelier(in_torch):
    wanted = torch.tensor([[classifier()[0].index(character) for character in "欢迎来临"]])

    def surprise(line):
        logs = in_torch.log_probabilities(in_torch.recognizer(line).frames[0]).cpu()
        return torch.nn.functional.ctc_loss(logs[:, None], wanted, [len(logs)], [4])

    line = to_tensor(SIGN)[None, :, :48].to(in_torch.device).requires_grad_()
    (gradient,) = torch.autograd.grad(before := surprise(line), line)
    assert surprise(line - 0.01 * gradient.sign()) < before - 0.1
