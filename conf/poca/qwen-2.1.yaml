# Qwen-Image 2.1. Its makers advise 40 steps without guidance, by diffusers' manual, whose pipeline
# draws 1,024 pixels. The rollout's steps, window and noise are ours.
extends: z-image
out: runs/qwen-2.1
micro_batch: 2
generator:
  _target_: poca.generators.qwen_image21.QwenImage21
  size: 1024
rollout:
  guidance: 1
evaluation:
  steps: 40
