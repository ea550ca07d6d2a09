# IDSpect post-training on the embedded generator: plain GRPO on the fused reward.
# With rewards.ocr.semantic_weight=1 it is the OCR-only baseline.
out: runs/idspect
prompts: builtin:characters
eval_prompts: builtin:held-out-characters
steps: 120
eval_every: 120
ema_decay: 0.93
kl_weight: 0.0001
rollout:
  noisy_steps: null
trainer:
  precision: auto
generator:
  # OCR is mostly content here, while strokes are still wrong.
  hint: 16
  variety: 0.7
rewards:
  ocr:
    _target_: idspect.Inspector
  clip: null
  aesthetic: null
advantage:
  method: sum
curriculum: null
evaluation:
  best_by: glyph_correlation
  measures:
    glyph_correlation:
      _target_: poca.generators.signs.fidelity.glyph_correlation
