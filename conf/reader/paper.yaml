# The paper's reader: SVTRv2-B and NRTR on whole lines of IDSynth-1M, at most 100 tokens a line.
# The paper names no size or schedule; these follow UnionST's recipe (40 epochs). It needs a GPU.
out: runs/reader-paper
lines: 1000000
steps: 39063
batch_size: 1024
lr: 0.00065
weight_decay: 0.05
label_smoothing: 0.1
workers: 12
reader:
  widths: [128, 256, 384]
  depths: [6, 6, 6]
  local_blocks: 8
  mlp_ratio: 4
  dropout: 0.1
  max_tokens: 100
  line_width: 256
synth:
  alphabet: gb18030
  max_tokens: 100
