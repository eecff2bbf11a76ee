title: FFCA-YOLO for small object detection in remote sensing images
citation: Zhang, Ye, Zhu, Liu, Guo, Yan. IEEE TGRS 62, 2024. doi:10.1109/TGRS.2024.3363057

data: usod
protocol: yolov5
base: short-yolov5m
full_model: FFCA-YOLO
names: {l-ffca-yolo: L-FFCA-YOLO}

bases:
  short-yolov5m: reproductions.ffca_yolo.model:SHORT_YOLOV5M
changes:
  fem: reproductions.ffca_yolo.model:FEM
  ffm: reproductions.ffca_yolo.model:FFM
  striped-ffm: reproductions.ffca_yolo.model:STRIPED_FFM
  scam: reproductions.ffca_yolo.model:SCAM
  faster: reproductions.ffca_yolo.model:faster

rows:
  Baseline: []
  FEM: [fem]
  FFM: [ffm]
  SCAM: [scam]
  FEM-FFM: [fem, ffm]
  FEM-SCAM: [fem, scam]
  FFM-SCAM: [ffm, scam]
  FFCA-YOLO: [fem, ffm, scam]
  Striped: [fem, striped-ffm, scam]
  L-FFCA-YOLO: [fem, ffm, scam, faster]
sweeps:
  faster.expansion: {row: L-FFCA-YOLO, values: [0.5, 1, 2]}

# From the settings that the authors logged with their runs. All others there are YOLOv5's defaults.
states_the_defaults: true
recipe:
  weights: none
  size: 640
  batch: 32
  final_lr_factor: 0.2
  patience: 100
  epochs: {value: 1000, source: guess, reason: "the logged run on USOD; that on AI-TOD has 500, and the README says 300"}

guesses:
  protocol: Scores come from YOLOv5's own scorer, as in the authors' logs. Which one the paper used is not known.
  rows: Without FFM, the neck has plain joins and lacks FFM's extra edge. Every row has the box loss with NWD.
  gflops: Ours count multiply-accumulates, with BatchNorm fused. How the paper's were counted is not known.

tables:
  ablation:
    title: Ablation
    rows: [Baseline, FEM, FFM, SCAM, FEM-FFM, FEM-SCAM, FFM-SCAM, FFCA-YOLO]
    metrics: [P, R, mAP50, mAP, fused params, gflops]
    values:
      FFCA-YOLO: {mAP50: "90.9", fused params: "7.12"}
    notes: ["We have not seen the paper's tables. The score is the abstract's, and the count is second-hand."]
  weighting:
    title: FFM as the paper describes it, and as its code computes it
    rows: [FFCA-YOLO, Striped]
    metrics: [P, R, mAP50, mAP]
    notes: ["The authors' logged runs come from the code, and so correspond to the row Striped."]
  comparison:
    title: The lighter model
    rows: [FFCA-YOLO, L-FFCA-YOLO, faster.expansion=1, faster.expansion=0.5]
    metrics: [P, R, mAP50, mAP, fps, fused params, gflops]
    values:
      L-FFCA-YOLO: {fused params: "5.04", gflops: "37.1"}
      faster.expansion=1: {fused params: "4.27"}
      faster.expansion=0.5: {fused params: "3.89"}
    notes: ["These counts are second-hand. The last two rows are L-FFCA-YOLO with narrower blocks."]
  ai-tod:
    title: Comparison on AI-TOD
    data: ai-tod
    rows: [Baseline, FFCA-YOLO, L-FFCA-YOLO]
    metrics: [mAP50, mAP, APvt, APt, APs]
    values:
      FFCA-YOLO: {mAP50: "61.7"}
    notes: ["The authors' own log, with YOLOv5's scorer at 640 px, reaches 57.0. The paper's scorer and size are not known."]
