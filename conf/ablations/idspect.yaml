# IDSpect's ablations. For the paper's own: base=qwen-idspect, and your prompts=FILE as settings.
out: runs/ablations/idspect
base: idspect
settings:
  # The matchings differ only where there are several regions.
  - prompts=builtin:character-pairs
  - eval_prompts=builtin:held-out-character-pairs
  - rollout.noisy_steps=1
  - ema_decay=0.88
  - steps=60
  - eval_every=30
  - log_every=5
arms:
  ocr-only: [rewards.ocr.semantic_weight=1]
  consistency: [rewards.ocr.matching=consistency]
  concatenation: [rewards.ocr.matching=concatenation]
  character-wise: [rewards.ocr.matching=character]
  crop-wise: [rewards.ocr.matching=crop]
  graded: [rewards.ocr.matching=graded]
  # The readers of `idspect ablate frequencies`, with the paper's F1.
  natural-reader:
    - rewards.ocr.matching=crop
    - rewards.ocr.reader=runs/ablations/reader/natural/seed-{seed}
  uniform-reader:
    - rewards.ocr.matching=crop
    - rewards.ocr.reader=runs/ablations/reader/uniform/seed-{seed}
