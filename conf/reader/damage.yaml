# The second stage of the packaged weights. Run `make garbling` first. It wants a GPU and 16 cores.
extends: shipped
out: runs/reader-damage
start_from: runs/reader-shipped
examples: runs/garbling/examples.jsonl
seed: 1
steps: 8000
batch_size: 1024
looks: 2
workers: 15
lr: 0.003
eval_every: 4000
checkpoint_every: 1000
reader:
  window: 40
  depths: [1, 2, 3]
synth:
  level_shares: [0.47, 0.25, 0.28]
  clean_share: 0.1
  damage_share: 0.35
