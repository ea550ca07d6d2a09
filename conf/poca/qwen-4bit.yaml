# Qwen-Image for a card of 24 GiB, by the sums in docs/real-models.md.
extends: qwen-8bit
out: runs/qwen-4bit
generator:
  bits: 4
