# Teaching Qwen-Image by the glyph. The mixture is that of `glyphs`; no large model has tuned it.
# It needs the `easyocr` extra, as the judge that gives no gradient.
extends: qwen-fast
out: runs/qwen-glyphs
prompts_per_step: 64
group_size: 1
micro_batch: 4
updates_per_step: 1
lr: 0.0001
kl_weight: 0.5
gradient:
  hold: 100
rollout:
  noisy_window: [3, 4, 5, 6, 7]
sampler:
  eta: 0.1
evaluation:
  best_by: easyocr
  measures:
    easyocr:
      _target_: poca.rewards.ocr.OcrReward
      engine: easyocr
