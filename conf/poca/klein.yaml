# FLUX.2 [klein] 4B is distilled to 4 steps without guidance, as its makers' code says. The window
# and noise are those of Flow-Factory's recipe for the 9B model.
extends: klein-base
out: runs/klein
micro_batch: 8
generator:
  path: black-forest-labs/FLUX.2-klein-4B
sampler:
  eta: 0.5
rollout:
  steps: 4
  guidance: 1
  noisy_window: [1, 2]
evaluation:
  steps: 4
