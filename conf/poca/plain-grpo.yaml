# The baseline: weighted-sum GRPO on the embedded generator. Every step is noisy and trains.
out: runs/plain-grpo
steps: 120
eval_every: 120
kl_weight: 0.0004
ema_decay: 0.93
trainer:
  precision: auto
rollout:
  noisy_window: null
  noisy_steps: null
advantage:
  method: sum
curriculum: null
