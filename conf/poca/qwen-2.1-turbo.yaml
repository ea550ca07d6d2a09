# Qwen-Image 2.1 Turbo is distilled to the 8 levels in its model_index.json. The first five are
# above 0.89, where Flow-SDE adds more noise than the next level holds, and CPS does not.
extends: qwen-2.1
out: runs/qwen-2.1-turbo
generator:
  path: Qwen/Qwen-Image-2.1-Turbo
sampler:
  _target_: poca.samplers.CPS
  eta: 0.8
rollout:
  steps: 8
evaluation:
  steps: 8
