# The judge's gradient on English letters, where it passes through OCR's CTC loss.
out: runs/ablations/letters
base: glyphs
settings:
  - prompts=builtin:letters
  - eval_prompts=builtin:held-out-letters
  - ema_decay=0.85
  - rollouts_every=null
arms:
  gradient: [generator.hint=12, generator.variety=1, steps=50, eval_every=50]
