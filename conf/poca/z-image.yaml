# Z-Image, with branching rollouts. Its model card gives guidance 3 to 5, 28 to 50 steps, and 512
# pixels or more. The rollout's steps, window and noise are those of Flow-Factory's recipe for it.
extends: qwen-idspect
out: runs/z-image
micro_batch: 4
kl_weight: 0.0001  # as in `qwen-fast`
generator:
  _target_: poca.generators.z_image.ZImage
sampler:
  eta: 0.7
rollout:
  steps: 10
  guidance: 4
  shared_noise: true
rewards:
  ocr:
    matching: graded
    semantic_weight: null
evaluation:
  steps: 28
