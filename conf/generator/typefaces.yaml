# The second stage of the shipped generator: signs in three typefaces, from a hint in one.
out: runs/signs
start_from: runs/signs-one-face/generator
seed: 1
steps: 4500
lr: 0.0015
hints: [5, 6, 7, 7, 8, 8, 9, 10, 10, 12, 14, 16]
typefaces: [LXGWWenKai-Regular.ttf, MaShanZheng_400Regular.ttf]
