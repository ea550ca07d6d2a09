# Stable Diffusion XL. Guidance 5, 50 steps and 1,024 pixels are its pipeline's defaults. The
# rollout's steps and window are ours.
extends: z-image
out: runs/sdxl
generator:
  _target_: poca.generators.sdxl.StableDiffusionXL
sampler:
  _target_: poca.samplers.DDIM
  eta: 1.0
rollout:
  steps: 20
  guidance: 5
  noisy_window: [2, 3, 4, 5, 6, 7]
evaluation:
  steps: 50
