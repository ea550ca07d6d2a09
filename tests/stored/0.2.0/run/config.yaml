format: 1
out: run
seed: 0
steps: 2
checkpoint_every: 10
eval_every: 30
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
prompts: prompts.jsonl
eval_prompts: null
max_prompts: 9
prompts_checksum: 5684652035048687804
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
  clip: null
  aesthetic: null
  mine:
    _target_: helpers.contrast
advantage:
  _target_: poca.pareto.GroupAdvantage
  method: sum
  weights:
  - 1.0
  - 0.0
objective:
  _target_: poca.objectives.Clipped
  clip_range: 0.0001
lr: 0.001
weight_decay: 0.0001
max_grad_norm: 1.0
kl_weight: 0.0008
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
  noisy_steps: 1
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
  samples: 1
  adaptive: false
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
