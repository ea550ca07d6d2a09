# Qwen-Image-2512. Its makers' README gives guidance 4 and 50 steps. As Flow-Factory's recipe for it
# does, it trains at 512 pixels and evaluates at 1,024.
extends: qwen-fast
out: runs/qwen-2512
generator:
  path: Qwen/Qwen-Image-2512
evaluation:
  steps: 50
  shape: 1024x1024
