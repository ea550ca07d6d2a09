# FLUX.2 [dev]. Its makers' guide gives guidance 4, and 50 steps or 28 to save time. The rollout's
# steps, window and noise are those of Flow-Factory's recipe for it; the rank is half of theirs.
extends: z-image
out: runs/flux2
micro_batch: 2
generator:
  _target_: poca.generators.flux2.Flux2
sampler:
  eta: 1.0
rollout:
  steps: 8
lora:
  rank: 32
  alpha: 64
