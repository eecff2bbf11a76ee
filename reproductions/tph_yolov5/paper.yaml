title: TPH-YOLOv5, YOLOv5 with transformer prediction heads
citation: arXiv 2108.11539. The model and recipe are those that github.com/cv516Buaa/tph-yolov5 trains, at 052dfeb.

data: visdrone
split: val
protocol: yolov5
base: yolov5l
full_model: TPH-YOLOv5

changes:
  swin: reproductions.tph_yolov5.model:SWIN
  cross-edges: reproductions.tph_yolov5.model:CROSS_EDGES
  four-anchors: reproductions.tph_yolov5.model:FOUR_ANCHORS

rows:
  YOLOv5l: []
  TPH-YOLOv5: [p2, cross-edges, swin, four-anchors]

recipe:
  weights: yolov5l.pt
  size: 1536
  batch: 4
  epochs: 80
  optimiser: adam
  lr: 0.0032
  final_lr_factor: 0.12
  schedule: {value: cosine, source: guess, reason: "the default of YOLOv5 v6.0, on which its code is built"}
  momentum: 0.843
  weight_decay: 0.00036
  warmup_epochs: 2
  warmup_momentum: 0.5
  warmup_bias_lr: 0.05
  box_gain: 0.07
  class_gain: 0.18
  objectness_gain: 0.15
  anchor_ratio: 3
  hue: 0.4
  saturation: 0.3
  value: 0.5
  scale: 0.4
  translate: 0
  mixup: 0.2
downloads:
  yolov5l.pt: https://github.com/ultralytics/yolov5/releases/download/v6.0/yolov5l.pt

guesses:
  split: VisDrone is scored on val. The test-challenge images have no public labels.
  loss: Positives weigh 1 in the class and objectness losses, where the authors' settings have 0.631 and 0.911.
  rotation: Images are not rotated, where the authors' settings have up to 0.2°.

tables:
  comparison:
    title: Against its baseline
    rows: [YOLOv5l, TPH-YOLOv5]
    metrics: [P, R, mAP50, mAP, fps, params, gflops]
    notes:
      - >-
        The abstract's 39.18 AP is on test-challenge, with multi-scale testing, an ensemble and an extra classifier. No row
        here can be held against it.
