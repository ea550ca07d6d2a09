# IDSpect on Qwen-Image. The paper gives rank, alpha, learning rate and λ, and otherwise uses
# Flow-Factory's defaults. It gives no number of steps: 300 is ours. For that recipe's present
# model and evaluation, see qwen-2512.
# For memory, see docs/real-models.md.
out: runs/qwen-idspect
prompts: builtin:scenes
steps: 300
eval_every: 20
checkpoint_every: 2
prompts_per_step: 48
group_size: 16
micro_batch: 4
updates_per_step: 2
lr: 0.0003
kl_weight: 0
ema_decay: 0.9
ema_every: 4
gradient_checkpointing: true
trainer:
  precision: bf16
generator:
  _target_: poca.generators.qwen_image.QwenImage
sampler:
  _target_: poca.samplers.FlowSDE
  eta: 1.0
rollout:
  steps: 10
  guidance: 4
  noisy_window: [1, 2, 3]
  noisy_steps: 1
  shared_noise: false
lora:
  rank: 64
  alpha: 128
  gaussian: true
rewards:
  ocr:
    _target_: idspect.Inspector
    matching: crop
    semantic_weight: 0.5
  clip: null
  aesthetic: null
advantage:
  method: sum
curriculum: null
evaluation:
  steps: 28
