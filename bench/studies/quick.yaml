# The smoke test: the same for every paper. It shows that each row learns, and nothing about which is better.
data: synthetic-easy
recipe:
  weights: none
  frozen: 0
  schedule: linear
  width: 0.125
  depth: 0.33
  size: 96
  epochs: 8
  batch: 16
  nominal_batch: 16
  optimiser: adamw
  lr: 0.005
  final_lr_factor: 0.1
  momentum: 0.9
  warmup_epochs: 0
  warmup_batches: 20
  warmup_bias_lr: 0.01
  scale: 0.2
  saturation: 0.2
  value: 0.2
  max_detections: 300
