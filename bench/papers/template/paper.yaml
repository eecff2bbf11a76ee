title: My paper

base: yolov5s
full_model: Ours

# Each name stands for a `Change` in a module of this folder.
changes:
  gate: .blocks:GATE

# A row is the base with some changes: yours, or any from 'bench list changes'.
rows:
  Baseline: []
  Gate: [gate]
  Ours: [gate, p2]

# Every key that is not here keeps the default that 'bench list settings' shows.
recipe:
  epochs: 100

tables:
  ablation:
    title: ablation
    rows: [Baseline, Gate, Ours]
    metrics: [mAP50, mAP, APvt, APt, params, gflops]
