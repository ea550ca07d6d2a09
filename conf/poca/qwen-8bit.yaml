# Qwen-Image for a card of 32 GiB, by the sums in docs/real-models.md.
extends: qwen-fast
out: runs/qwen-8bit
micro_batch: 2
generator:
  bits: 8
rollout:
  fp8: false
lora:
  rank: 32
  alpha: 64
