format: 1
out: run
seed: 0
steps: 3
checkpoint_every: 10
eval_every: 60
log_every: 1
trainer:
  accelerator: cpu
  devices: 1
  nodes: 1
  strategy: ddp
  precision: fp32
wandb:
  mode: disabled
  project: poca-idspect
prompts: prompts.txt
eval_prompts: null
prompts_checksum: 3500178258507673824
prompts_per_step: 2
group_size: 4
micro_batch: 16
generator:
  _target_: poca.generators.signs.generator.SignGenerator
  size: 128
  path: null
  hint: 12.0
  variety: 1.0
sampler:
  _target_: poca.samplers.CPS
  eta: 0.8
rewards:
  ocr:
    _target_: helpers.brightness
  clip:
    _target_: helpers.contrast
  aesthetic: null
advantage:
  _target_: poca.pareto.GroupAdvantage
  method: pareto
  weights: null
objective:
  _target_: poca.objectives.Clipped
  clip_range: 0.0001
lr: 0.001
weight_decay: 0.0001
max_grad_norm: 1.0
kl_weight: 0.0
updates_per_step: 1
ema_decay: 0.5
ema_every: 1
gradient_checkpointing: false
lora:
  rank: 1
  alpha: 2.0
  targets:
  - patch_out
  gaussian: false
rollout:
  steps: 3
  guidance: 1.0
  noisy_window:
  - 0
  - 1
  noisy_steps: null
  adjacent: false
  shared_noise: true
curriculum:
  stages:
  - - 0.6
    - 0.3
    - 0.1
  - - 0.4
    - 0.5
    - 0.1
  - - 0.1
    - 0.6
    - 0.3
  easy_from: 0.7
  hard_up_to: 0.3
  trim: 0.05
  pool: 2.0
  samples: 2
difficulty_reward: null
evaluation:
  count: 2
  share: 0.2
  measures:
    clip: null
    aesthetic: null
  best_by: ned
  steps: null
  guidance: null
