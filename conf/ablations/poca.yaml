# POCA's ablations. For the paper's own: base=anytext-poca, your prompts=FILE among the settings,
# and max_prompts of 1000, 5000 and 10000.
out: runs/ablations/poca
base: poca
settings: [steps=60, log_every=5]
arms:
  weighted-sum: [advantage.method=sum, curriculum=null]
  one-way-pareto: [advantage.method=pareto_best, curriculum=null]
  pareto-alone: [curriculum=null]
  one-stage: ["curriculum.stages=[[0.37,0.46,0.17]]"]  # the mean of the three stages
  full: []
  hard-first: ["curriculum.stages=[[0.1,0.3,0.6],[0.1,0.5,0.4],[0.3,0.6,0.1]]"]  # the mirror image
  # Scoring every prompt is what makes the number of prompts matter.
  50-prompts: [max_prompts=50, curriculum.pool=null]
  250-prompts: [max_prompts=250, curriculum.pool=null]
  500-prompts: [max_prompts=500, curriculum.pool=null]
  joint-difficulty: [difficulty_reward=all]
  adaptive-mixture: [curriculum.adaptive=true]
  idspect-reward: [rewards.ocr=null, rewards.ocr._target_=idspect.Inspector]
