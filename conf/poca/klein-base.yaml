# FLUX.2 [klein] 4B Base. Its makers' code gives guidance 4 and 50 steps. The rollout's steps,
# window and noise are those of Flow-Factory's recipe for the 9B model.
extends: z-image
out: runs/klein-base
generator:
  _target_: poca.generators.flux2.Flux2Klein
  path: black-forest-labs/FLUX.2-klein-base-4B
rollout:
  steps: 8
evaluation:
  steps: 50
