# Credit by place against one number, on signs of twenty glyphs.
out: runs/ablations/places
base: idspect
settings:
  - prompts=builtin:long-characters
  - eval_prompts=builtin:held-out-long-characters
  - generator.width=320
  - generator.height=80
  - prompts_per_step=1
  - group_size=12
  - rollout.noisy_steps=1
  - ema_decay=0.85
  - steps=40
  - eval_every=40
  - evaluation.measures.clip=null
  - evaluation.measures.aesthetic=null
  - rollouts_every=null
arms:
  one-number: [lr=0.0003]
  by-place: [credit_by_place=true, lr=0.0007]
