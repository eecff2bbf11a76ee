title: Small object detection algorithm for optical remote sensing images based on fusion attention mechanism
citation: >-
  Song Yaolian, Peng Chi, Tang Jingmin, Zhao Xuanzhi, Yu Guicai. Journal of Zhejiang University (Engineering Science)
  60(4):763-771, 2026. doi:10.3785/j.issn.1008-973X.2026.04.008

data: usod
protocol: yolov5
base: yolov5m
full_model: J

changes:
  mffm: reproductions.fmcm_yolo.model:MFFM
  casa: reproductions.fmcm_yolo.model:casa

rows:
  A: []
  B: [p2]
  C: [mffm]
  D: [casa]
  E: [mpdiou]
  F: [mffm, casa, mpdiou]
  G: [p2, casa, mpdiou]
  H: [p2, mffm, mpdiou]
  I: [p2, mffm, casa]
  J: [p2, mffm, casa, mpdiou]
  GIoU: [giou]
  EIoU: [eiou]
  SIoU: [siou]
  YOLOv8: {base: yolov8m}
  TPH-YOLOv5: {base: tph-yolov5}
  FFCA-YOLO: {base: ffca-yolo}
  L-FFCA-YOLO: {base: l-ffca-yolo}
# Those that are rows too are trained, unless predictions are attached.
competitors: [RefineDet, YOLOv8, TPH-YOLOv5, MSFE-YOLO-m, LS-YOLO, L-FFCA-YOLO, FFCA-YOLO, DetectoRS, M-CenterNet, HANet]

# Every key that is not here keeps the baseline's default.
recipe:
  size: {value: 640, source: paper}
  optimiser: {value: sgd, source: paper}
  batch: {value: 32, source: guess, reason: "FFCA-YOLO's public code, whose data and baselines the paper follows"}
  final_lr_factor: {value: 0.2, source: guess, reason: "FFCA-YOLO's public code"}
  epochs: {value: 1000, source: guess, reason: "the table of settings is lost; FFCA-YOLO's logs have 1,000 on USOD, and 500 on AI-TOD"}
  patience: {value: 100, source: guess, reason: "FFCA-YOLO's logs"}

guesses:
  weights: Training starts from scratch, as in FFCA-YOLO's public code. The paper does not say.
  protocol: Scores come from YOLOv5's own scorer. The paper names none.
  rows: F to I are J less one change each. The text never describes them.
  mffm: >-
    The three dilated branches take a third of the channels each, and every convolution has BatchNorm and SiLU.
    It acts on each backbone output that enters the neck, the top one after SPPF.
  casa: >-
    It replaces the C3 before each head, as the conclusion says. The equations fix no width, so these are fitted to the
    reported 0.07 M parameters: the C3's branches are as wide as its output, each block halves its channels, and one MLP
    of reduction 32 serves both pools. ReLU comes before the sum, as in equation 7.
  losses: The five losses of Fig. 7 are compared on the baseline. The paper does not say on which model.
  yolov8m: YOLOv8 is of size m, as the baseline is. The paper gives no size.
  rivals: >-
    Each has its own loss, and trains from scratch at this paper's size, batch and schedule. TPH-YOLOv5 has YOLOv5's gains,
    since its own are for 1,536 px. The paper does not say how it trained them.

# Scores are in percent and gains in points over the table's first row; parameters are in millions.
# A number is quoted, so that its printed digits are kept. "higher" is a direction that the paper gives no number for.
tables:
  ablation:
    title: Table 2, ablation
    rows: [A, B, C, D, E, F, G, H, I, J]
    metrics: [P, R, mAP50, mAP, params, gflops]
    values:
      A: {mAP50: "87.1"}
      J: {mAP50: "89.9"}
    derived: {A: [mAP50]}
    fitted: {D: [params]}
    gains:
      B: {P: "1.2", R: "0.5", mAP50: "0.8", mAP: "0.8"}
      C: {P: "1.0", R: "1.7", mAP50: "0.7"}
      D: {P: "2.9", R: "0.9", mAP50: "1.5", mAP: "1.4", params: "0.07"}
      E: {mAP50: higher}
      J: {P: "3.8", R: "2.6", mAP50: "2.8", mAP: "2.2", params: higher, gflops: higher}
    versus:
      - {row: J, over: the rest, gains: &every {P: higher, R: higher, mAP50: higher, mAP: higher}}
    notes:
      - The text never describes rows F to I. We take them as J less one change each.
      - Of row E it says only that detection improves, which we read as a higher mAP50.
  comparison:
    title: Table 3, comparison on USOD
    rows: [A, RefineDet, YOLOv8, TPH-YOLOv5, MSFE-YOLO-m, LS-YOLO, L-FFCA-YOLO, J]
    metrics: [P, R, mAP50, mAP, fps, params]
    gains:
      J: {P: "3.8", R: "2.6", mAP50: "2.8", mAP: "2.2", fps: lower}
    versus:
      - {row: J, over: the rest, gains: *every}
    notes: ["J is also said to be faster than most of the others, which it does not name."]
  rivals:
    title: The rivals that bench trains, with their costs
    rows: [A, YOLOv8, TPH-YOLOv5, FFCA-YOLO, L-FFCA-YOLO, J]
    metrics: [mAP50, mAP, fps, params, gflops]
    notes: ["This table is ours. The paper compares with FFCA-YOLO on AI-TOD only."]
  ai-tod:
    title: Table 4, comparison on AI-TOD
    data: ai-tod
    rows: [A, DetectoRS, M-CenterNet, HANet, FFCA-YOLO, L-FFCA-YOLO, J]
    metrics: [mAP50, mAP, APvt, APt, APs]
    values:
      A: {mAP50: "54.7"}
      DetectoRS: {APvt: "0"}
      J: {mAP50: "60.6"}
    derived: {A: [mAP50]}
    gains:
      J: {mAP50: "5.9", mAP: "5.0", APvt: "2.1", APt: "6.5", APs: "5.1"}
    versus:
      - {row: J, over: FFCA-YOLO, gains: {mAP50: lower, mAP: lower, APvt: "0.0", APt: "3.7", APs: "0.3"}}
  per-class:
    title: Table 5, AI-TOD by class
    data: ai-tod
    rows: [A, J]
    metrics: [classes, mAP50]
    gains:
      J: {every class: higher}
  losses:
    title: The end of Fig. 7
    rows: [A, EIoU, SIoU, GIoU, E]
    metrics: [box loss, 1-iou, mAP50]
    versus:
      - {row: E, over: the rest, gains: {box loss: lower}}
    notes: ["The five box losses are different functions. Only 1 - IoU and mAP50 can rank them."]
  data:
    title: The USOD set
    kind: data
    values: {images: "3000", boxes: "43378", under 16: "96.3", under 32: "99.9"}
  ai-tod-data:
    title: The AI-TOD set
    kind: data
    data: ai-tod
    values: {images: "28036", boxes: "700621", mean size: "12.8", under 32: "97.9"}

plots:
  sizes: {title: "Fig. 6, the sizes of the objects"}
  detections: {title: "Fig. 8, detections", data: ai-tod}
  loss:
    title: Fig. 7, box loss by epoch
    rows: [A, EIoU, SIoU, GIoU, E]
    curves: {CIoU: A, EIoU: EIoU, SIoU: SIoU, GIoU: GIoU, MPDIoU: E}
    claim: MPDIoU falls fastest and lowest
