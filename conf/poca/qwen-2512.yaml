# Qwen-Image-2512. Its makers' README gives guidance 4 and 50 steps.
extends: qwen-fast
out: runs/qwen-2512
generator:
  path: Qwen/Qwen-Image-2512
evaluation:
  steps: 50
