from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, BrokenBarrierError
from unittest.mock import Mock

import pytest
import random_models
import torch

from common.ocr.easy_ocr import EasyOcr


def test_its_networks_go_to_the_ranks_own_device_unwrapped(tmp_path, monkeypatch):
    random_models.save_easyocr(tmp_path, monkeypatch)
    reader = EasyOcr(str(tmp_path), torch.device("meta"))._reader
    for network in (reader.detector, reader.recognizer):
        assert not isinstance(network, torch.nn.DataParallel)
        assert (
            {weight.device.type for weight in network.parameters()} == {reader.device} == {"meta"}
        )


def test_ranks_download_one_after_the_other(tmp_path, monkeypatch):
    both = Barrier(2, timeout=0.3)

    def download(*_, **__):
        with pytest.raises(BrokenBarrierError):
            both.wait()
        return Mock()

    monkeypatch.setattr("easyocr.config.MODULE_PATH", str(tmp_path / "new"))
    monkeypatch.setattr("easyocr.Reader", download)
    with ThreadPoolExecutor(2) as pool:
        assert len(list(pool.map(EasyOcr, [None] * 2, [torch.device("cpu")] * 2))) == 2
