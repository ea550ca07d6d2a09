# Z-Image-Turbo is distilled to 8 steps without guidance, as its makers' README says.
extends: z-image
out: runs/z-image-turbo
generator:
  path: Tongyi-MAI/Z-Image-Turbo
rollout:
  steps: 8
  guidance: 1
evaluation:
  steps: 8
