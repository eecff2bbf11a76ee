title: My paper

base: yolov5s
full_model: Ours
primary_metric: mAP50  # the one that gets findings; choose it before you see results

# Each name stands for a `Change` in a module of this folder.
changes:
  gate: .blocks:GATE

# A row is the base with some changes: yours, or any from 'bench list changes'.
# Each change's effect is found from all the rows, so the more of them have it, the surer its finding.
rows:
  Baseline: []
  Gate: [gate]
  P2: [p2]
  Ours: [gate, p2]

# Every key that is not here keeps the default that 'bench list settings' shows.
recipe:
  epochs: 100

tables:
  ablation:
    title: ablation
    rows: [Baseline, Gate, P2, Ours]
    metrics: [mAP50, mAP, APvt, APt, params, gflops]
