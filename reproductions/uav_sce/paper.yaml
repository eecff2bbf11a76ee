title: UAV detection algorithm based on spatial correlation enhancement
citation: >-
  Zhang Huijuan, Li Kunpeng, Ji Miaoxin, Liu Zhenjiang, Liu Jianjuan, Zhang Chi. Journal of Zhejiang University
  (Engineering Science) 58(3):468-479, 2024. doi:10.3785/j.issn.1008-973X.2024.03.004

data: visdrone
split: val
unpublished:
  its own drones: {classes: 1, stand_in: dut-anti-uav}
protocol: yolov5
base: yolov5s
full_model: All

changes:
  mciaffe: reproductions.uav_sce.model:MCIAFFE
  weighted-upsampling: reproductions.uav_sce.model:WEIGHTED
  concatenated-upsampling: reproductions.uav_sce.model:CONCATENATED
  sce: reproductions.uav_sce.model:SCE

rows:
  YOLOv5: []
  MCIAFFE: [mciaffe]
  Upsampling: [weighted-upsampling]
  SCE: [sce]
  A: [mciaffe, sce]
  Concatenated: [mciaffe, sce, concatenated-upsampling]
  All: [mciaffe, sce, weighted-upsampling]
  SSD:
    base: ssd
    recipe:
      lr: {value: 0.0001, source: guess, reason: "Adam at YOLOv5's rate would undo the ImageNet weights"}
competitors: [RefineDet, YOLOv4, EdgeYOLO, Scaled-YOLOv4, MDSSD, SuperYOLO]

states_the_defaults: true
recipe:
  size: {value: 640, source: paper}
  batch: {value: 12, source: paper}
  optimiser: {value: adam, source: paper}
  schedule: {value: cosine, source: paper}
  mosaic: {value: 1, source: paper}
  epochs: {value: 100, source: guess, reason: "stated only for the paper's own set"}

guesses:
  base: YOLOv5s, whose score on VisDrone fits. The paper gives no size.
  weights: Training starts from scratch. The paper does not say.
  protocol: Scores come from YOLOv5's own scorer. The paper names none.
  split: VisDrone is scored on val. The 1,580 test images that the paper counts have no public labels.
  rows: In Table 3, "added in turn" means one module in each row, since MCIAFFE alone gains more than all three.
  mciaffe: It follows SPPF, halves the channels, and restores them with a last 1×1. Each MLP reduces by 16.
  weighted-upsampling: >-
    A 1×1 halves the channels, and the other three convolutions are 3×3. The softmax is over the two branches, channel by channel.
  concatenated-upsampling: The same, with the last convolution reading both branches.
  sce: >-
    It follows each downsampling of the neck. The lost similarity is P = 1 − |g − k|, channel by channel. The 1-D
    convolution mixes all channels. On a map that is not square, the diagonal takes one cell from each column.

tables:
  fusion:
    title: Table 1, two ways to fuse
    rows: [Concatenated, All]
    metrics: [P, R, mAP50, mAP, gflops]
    gains:
      All: {P: higher, R: higher, mAP50: higher, mAP: higher, gflops: lower}
  data:
    title: Table 2, the boxes by size
    kind: data
    data: its own drones
    values: {images: "9852"}
    notes: ["The paper's count is the sum of its splits: 5,869, 1,218 and 2,765."]
  ablation:
    title: Table 3, ablation
    data: its own drones
    rows: [YOLOv5, MCIAFFE, Upsampling, SCE, All]
    metrics: [P, R, mAP50, mAP, fps, gflops]
    values:
      YOLOv5: {mAP50: "73.7", mAP: "29.8"}
      All: {mAP50: "76.1", mAP: "32.5", fps: "58.5"}
    derived: {YOLOv5: [mAP50, mAP]}
    gains:
      MCIAFFE: {P: "0.8", R: "2.9", mAP50: "2.7", mAP: "2.2"}
      Upsampling: {P: "0.6", R: "1.3", mAP50: "0.1", mAP: "2.0"}
      SCE: {P: "0.3", R: "1.2", mAP: "0.3"}
      All: {P: "1.6", R: "4.3", mAP50: "2.4", mAP: "2.7"}
  comparison:
    title: Table 4, comparison
    data: its own drones
    rows: [YOLOv5, SSD, RefineDet, YOLOv4, EdgeYOLO, Scaled-YOLOv4, MDSSD, SuperYOLO, All]
    metrics: [P, R, mAP50, mAP]
    values:
      YOLOv5: {mAP50: "73.7", mAP: "29.8"}
      SSD: {mAP50: "48.6"}
      RefineDet: {mAP50: "63.5"}
      YOLOv4: {mAP50: "64.4", mAP: "18.8"}
      EdgeYOLO: {mAP50: "63.1", mAP: "24.5"}
      Scaled-YOLOv4: {mAP50: "72.5", mAP: "30.7"}
      MDSSD: {mAP50: "59.3"}
      SuperYOLO: {mAP50: "75.5", mAP: "31.6"}
      All: {mAP50: "76.1", mAP: "32.5"}
    derived:
      {YOLOv5: &both [mAP50, mAP], SSD: *both, RefineDet: *both, YOLOv4: *both, EdgeYOLO: *both, Scaled-YOLOv4: *both,
       MDSSD: *both, SuperYOLO: *both}
    gains:
      All: {mAP50: "2.4", mAP: "2.7"}
    versus:
      - {row: All, over: SSD, gains: {mAP50: "27.5"}}
      - {row: All, over: RefineDet, gains: {mAP50: "12.6"}}
      - {row: All, over: YOLOv4, gains: {mAP50: "11.7", mAP: "13.7"}}
      - {row: All, over: EdgeYOLO, gains: {mAP50: "13", mAP: "8"}}
      - {row: All, over: Scaled-YOLOv4, gains: {P: "1.5", R: "1.6", mAP50: "3.6", mAP: "1.8"}}
      - {row: All, over: MDSSD, gains: {mAP50: "16.8"}}
      - {row: All, over: SuperYOLO, gains: {P: "5.8", R: "2.9", mAP50: "0.6", mAP: "0.9"}}
  visdrone:
    title: Table 5, VisDrone
    rows: [YOLOv5, A, All]
    metrics: [P, R, mAP50, mAP, gflops]
    values:
      YOLOv5: {mAP50: "30.9", mAP: "15.7"}
      All: {mAP50: "35.5", mAP: "17.0"}
    derived: {YOLOv5: [mAP50, mAP]}
    gains:
      All: {P: "4.6", R: "4.3", mAP50: "4.6", mAP: "1.3"}
    versus:
      - {row: All, over: A, gains: {P: higher, R: higher, mAP50: higher, mAP: higher, gflops: "1.6"}}
  per-class:
    title: Table 6, VisDrone by class
    rows: [YOLOv5, All]
    metrics: [classes, mAP50]
    gains:
      All: {every class: higher, "lead:pedestrian,car,bus": higher}
    notes: ["Three classes are said to gain most. We test whether their mean gain exceeds that of the others."]

plots:
  sizes: {title: "Figs. 6 and 7, the sizes and classes of the objects"}
  map: {title: "Fig. 8, mAP50 by epoch", data: its own drones, rows: [YOLOv5, MCIAFFE, Upsampling, SCE, All]}
  detections: {title: "Figs. 9 and 10, detections"}
