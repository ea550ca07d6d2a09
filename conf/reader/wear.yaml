# The last stage of the packaged weights: sound glyphs in worn print, which must not be flagged.
extends: damage
out: runs/reader-wear
start_from: runs/reader-damage
seed: 2
steps: 900
batch_size: 128
workers: 0
lr: 0.0002
synth:
  wear_share: 0.5
