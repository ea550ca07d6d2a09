# Does a reader need rare characters as often as common ones? For the paper's reader: base=paper.
out: runs/ablations/reader
base: quick
settings: [steps=1500, eval_every=500, log_every=100]
arms:
  natural: [synth.natural_frequencies=true]
  uniform: []
