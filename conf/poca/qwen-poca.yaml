# What neither paper tried: Pareto selection and the curriculum over IDSpect, CLIP and HPS.
extends: qwen-idspect
out: runs/qwen-poca
rewards:
  ocr:
    matching: graded
    semantic_weight: null
  clip:
    _target_: poca.rewards.clip.ClipScore
  aesthetic:
    _target_: poca.rewards.clip.HpsScore
advantage:
  method: pareto
curriculum:
  pool: 3
  samples: 2
evaluation:
  measures:
    aesthetic:
      _target_: poca.rewards.clip.HpsScore
