# Teaching by the glyph, on the embedded generator where it cannot score by picking a typeface.
extends: idspect
out: runs/glyphs
steps: 200
eval_every: 200
rollouts_every: 50
prompts_per_step: 8
group_size: 1  # the judge's gradient alone
lr: 0.001
kl_weight: 0.5
ema_decay: 0.95
gradient:
  hold: 100
rollout:
  noisy_window: [1, 2, 3, 4]
  noisy_steps: 1
sampler:
  eta: 0.1
generator:
  hint: 8
  variety: 0
