# IDSpect post-training on the embedded generator, with the paper's token F1.
extends: idspect
out: runs/idspect-paper
rewards:
  ocr:
    matching: crop
    semantic_weight: 0.5
