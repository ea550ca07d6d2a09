# The first stage of the packaged weights: run `make fonts`, this, and this again with steps=14500.
out: runs/reader-shipped
steps: 13000
batch_size: 160
lr: 0.0025
weight_decay: 0.05
eval_every: 1000
reader:
  widths: [64, 128, 192]
  depths: [1, 2, 2]
  local_blocks: 3
synth:
  alphabet: gb18030
  level_shares: [0.45, 0.2, 0.35]
