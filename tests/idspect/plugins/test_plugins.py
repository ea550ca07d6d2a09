import base64
import io
import socket
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
import uvicorn
from helpers import draw_text, run
from PIL import Image
from torchvision.transforms.functional import to_tensor

from common.errors import InputError
from idspect import IDSpectScore, Inspector
from idspect.plugins import server
from idspect.plugins.flow_grpo import idspect_score

PICTURES = [draw_text({(40, 60): text}) for text in ("欢迎光临", "欢迎先临", "Open")]
PROMPTS = ["a sign: “欢迎光临”", 'a sign: "欢迎" and "光临"', 'a door that says "Oven"']
TEXTS = ["欢迎光临", "欢迎光临", "Oven"]


@pytest.fixture(scope="module")
def expected():
    return pytest.approx(
        [Inspector().score([p], [t])[0] for p, t in zip(PICTURES, TEXTS, strict=True)], abs=1e-3
    )


def test_flow_grpo_function(expected):
    score, images = idspect_score("cpu"), torch.stack(list(map(to_tensor, PICTURES)))
    with ThreadPoolExecutor(3) as pool:  # as it is called there
        calls = [
            pool.submit(score, images, PROMPTS, [{}] * 3),
            pool.submit(score, np.stack(PICTURES), ["a"] * 3, [{"text": t} for t in TEXTS]),
            pool.submit(score, images, ["a"] * 3, [{}] * 3, TEXTS),
        ]
    assert [call.result() for call in calls] == [(expected, {})] * 3
    with pytest.raises(InputError, match="'a cat': no target"):
        score(images[:1], ["a cat"], [{}])


def test_flow_factory_class(expected, monkeypatch):
    class Pointwise:
        def __init__(self, config, accelerator):
            self.device = config.device

    contract = types.SimpleNamespace(PointwiseRewardModel=Pointwise, RewardModelOutput=lambda r: r)
    monkeypatch.setitem(sys.modules, "flow_factory.rewards.abc", contract)
    from idspect.plugins.flow_factory import IDSpectReward

    config = types.SimpleNamespace(device=torch.device("cpu"), extra_kwargs={})
    with torch.autocast("cpu", torch.bfloat16):  # a trainer's precision must not reach the reader
        assert IDSpectReward(config, None)(PROMPTS, PICTURES).tolist() == expected
    config.extra_kwargs = {"semantic_weight": 1}
    assert IDSpectReward(config, None)(PROMPTS, PICTURES).tolist() == [1, 0.75, 0.75]


def test_the_metric_averages_pictures_and_not_batches():
    metric = IDSpectScore(Inspector(semantic_weight=1))
    assert metric(PICTURES[:2], TEXTS[:2]) == 0.875
    metric.update(PICTURES[2:], TEXTS[2:])
    assert metric.compute() == pytest.approx(2.5 / 3)


@pytest.fixture(scope="module")
def client():
    app = server.create_app(Inspector(), max_bytes=2**20)
    running = uvicorn.Server(uvicorn.Config(app, port=0, log_level="error"))
    thread = threading.Thread(target=running.run)
    thread.start()
    while not running.started and thread.is_alive():
        time.sleep(0.01)
    port = running.servers[0].sockets[0].getsockname()[1]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        yield client
    running.should_exit = True
    thread.join()


def encoded(picture):
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def test_the_server_speaks_the_remote_protocol(client, expected):
    assert client.get("/health").json() == {"status": "ok"}
    request = {"prompt": PROMPTS, "image": list(map(encoded, PICTURES)), "video": None}
    assert client.post("/compute", json=request).json() == {"rewards": expected}


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ([], "`prompt` must be a list"),
        ({"prompt": ["“好”"], "image": None}, "`image` must be a list"),
        ({"prompt": ["“好”"], "image": []}, "0 pictures but 1 prompts"),
        ({"prompt": ["a cat"], "image": [""]}, "no target"),
        ({"prompt": ["“好”"], "image": ["sign.png"]}, "picture 1 is no PNG"),
        ({"prompt": ["“好”"], "image": [encoded(PICTURES[0])[:400]]}, "picture 1 is no PNG"),
        ({"prompt": ["“好”"] * 2000, "image": [""] * 2000}, "over 1024 pictures"),
    ],
)
def test_the_server_names_what_is_wrong(client, request_, cause):
    PICTURES[0].save("sign.png")  # a request must not be able to name a file
    response = client.post("/compute", json=request_)
    assert response.status_code == 400 and cause in response.json()["error"]


def test_the_server_limits_bytes_and_pixels(client, monkeypatch):
    assert client.post("/compute", content=b" " * (2**20 + 1)).status_code == 413
    assert client.post("/compute", content=iter([b" " * 2**19] * 3)).status_code == 413
    monkeypatch.setattr(server, "MAX_TOTAL_PIXELS", 100_000)
    request = {"prompt": PROMPTS, "image": list(map(encoded, PICTURES))}
    assert "picture 2: over 100,000 pixels" in client.post("/compute", json=request).text


def test_serve_listens_on_loopback(monkeypatch):
    hosts = []

    def record(self, sockets):
        with sockets[0] as listener:
            hosts.append(listener.getsockname()[0])

    monkeypatch.setattr(uvicorn.Server, "run", record)
    run("idspect", "serve", "--port", "0")
    assert hosts == ["127.0.0.1"]


def test_best_of_keeps_the_best_text():
    texts = ["欢迎光临", "蝴蝶咖啡", "锦绣餐厅"]
    Path("prompts.txt").write_text("".join(f"a red sign: “{t}”\n" for t in texts), "utf-8")
    scores = []
    for tries in (1, 6):
        run("poca", "sample", "--prompts", "prompts.txt", "-o", tries, "--best-of", tries)
        pictures = map(Image.open, sorted(Path(str(tries)).iterdir()))
        scores.append(np.array(Inspector().score(list(pictures), texts)))
    assert (scores[1] > scores[0] - 0.01).all() and (scores[1] - scores[0]).mean() > 0.015


def test_the_server_takes_a_text_and_gives_the_detail_on_request(client):
    picture = encoded(draw_text({(40, 60): "欢迎"}))
    request = {"prompt": ["“再见”", "“欢迎”"], "text": [["欢迎光"], None], "image": [picture] * 2}
    answer = client.post("/compute", json=request | {"detail": True}).json()
    assert answer["rewards"] == client.post("/compute", json=request).json()["rewards"]
    lacking, whole = answer["details"]
    assert whole["passed"] and [(x["expected"], x["status"]) for x in lacking["faults"]] == [
        ("光", "missing")
    ]


def test_stalled_clients_hold_up_no_other(client):
    stalled = [socket.create_connection(("127.0.0.1", client.base_url.port)) for _ in range(6)]
    for connection in stalled:
        connection.sendall(b"POST /compute HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{")
    answer = client.post("/compute", json={"prompt": [], "image": []}, timeout=30)
    for connection in stalled:
        connection.close()
    assert answer.json() == {"rewards": []}
