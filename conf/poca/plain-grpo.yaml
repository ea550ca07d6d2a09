# The baseline: weighted-sum GRPO on the embedded generator. Every step is noisy and trains.
out: runs/plain-grpo
rollout:
  noisy_window: null
  noisy_steps: null
advantage:
  method: sum
curriculum: null
