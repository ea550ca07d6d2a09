# Ways to teach, where one-number GRPO does learn.
out: runs/ablations/glyphs
base: idspect
settings: [evaluation.measures.clip=null, evaluation.measures.aesthetic=null, rollouts_every=null]
arms:
  one-number: []
  ocr-sum: [rewards.ocr=null, rewards.ocr._target_=poca.rewards.ocr.OcrReward, lr=0.0007]
  gradient:
    - gradient.hold=100
    - group_size=1
    - prompts_per_step=8
    - kl_weight=0.5
    - lr=0.0015
    - ema_decay=0.6
    - rollout.noisy_window=[1,2,3,4]
    - rollout.noisy_steps=1
    - sampler.eta=0.1
    - steps=36
    - eval_every=18
