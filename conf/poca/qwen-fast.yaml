# Qwen-Image with the graded reward and branching rollouts: a group shares its noise, so its path
# up to the noisy step, and the update at that step, are computed once for all of it.
# On a card with fp8, the steps that do not train use it.
extends: qwen-idspect
out: runs/qwen-fast
micro_batch: 16
kl_weight: 0.0001  # as in `idspect`: a text reward alone lets the scene decay
rollout:
  shared_noise: true
  fp8: true
rewards:
  ocr:
    matching: graded
    semantic_weight: null
