# POCA on AnyText v1.1. The paper gives the rewards, rank, steps, group size and batch; the rest
# follows DanceGRPO, on which it builds. It gives no learning rate or alpha: these are those of
# DanceGRPO's LoRA script. The paper trained on POCA-20k; name your own with prompts=FILE.
out: runs/anytext-poca
prompts: builtin:scenes
steps: 300
eval_every: 50
prompts_per_step: 4
group_size: 16
micro_batch: 4
updates_per_step: 2
lr: 0.0003
kl_weight: 0
ema_decay: null
gradient_checkpointing: true
trainer:
  precision: bf16
generator:
  _target_: poca.generators.anytext.generator.AnyText
sampler:
  _target_: poca.samplers.DDIM
  eta: 1.0
rollout:
  steps: 50
  guidance: 1
  noisy_window: null
  noisy_steps: null
lora:
  rank: 128
  alpha: 256
rewards:
  ocr:
    engine: easyocr
  clip:
    whole_prompt: false
  aesthetic:
    _target_: poca.rewards.clip.HpsScore
curriculum:
  pool: null
  samples: 4
evaluation:
  steps: 20
  guidance: 9
  measures:
    clip:
      whole_prompt: false
    aesthetic:
      _target_: poca.rewards.clip.HpsScore
