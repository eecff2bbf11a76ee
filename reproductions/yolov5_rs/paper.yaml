title: Remote sensing small object detection network based on improved YOLOv5
citation: Li Jiaxin, Hou Jin, Sheng Boying, Zhou Yuhang. Computer Engineering.

data: dota-v-by-tile
protocol: yolov5
base: yolov5s
full_model: YOLOv5-RS

changes:
  cbam-p: reproductions.yolov5_rs.model:cbam_p
  cbam-s: reproductions.yolov5_rs.model:cbam_s
  stride16: reproductions.yolov5_rs.model:STRIDE_16
  p2-p4: reproductions.yolov5_rs.model:P2_P4
  c3bt: reproductions.yolov5_rs.model:C3BT

rows:
  YOLOv5s: []
  CBAM: [cbam]
  CBAM-S: [cbam-s]
  CBAM-P: [cbam-p]
  P2-P5: [stride16, p2]
  P2-P4: [stride16, p2-p4]
  C3BT: [stride16, p2-p4, c3bt]
  PANet_RS: [cbam-p, stride16, p2-p4, c3bt]
  YOLOv5-RS: [cbam-p, stride16, p2-p4, c3bt, eiou]
  TPH-YOLOv5: {base: yolov5s-p2, changes: [tph-yolov5.cross-edges, tph-yolov5.swin, tph-yolov5.four-anchors]}
# One that is a row too is trained, unless predictions are attached.
competitors: [EfficientDet-d4, YOLOX, TPH-YOLOv5, YOLOv7]

states_the_defaults: true
recipe:
  weights: {value: yolov5s.pt, source: paper, reason: "all else is said to be the default, and YOLOv5 starts from COCO weights"}
  epochs: {value: 200, source: paper}
  batch: {value: 16, source: paper}
  size: {value: 640, source: guess, reason: "all else is said to be YOLOv5's default, although the tiles are 1,024 px"}
downloads:
  yolov5s.pt: https://github.com/ultralytics/yolov5/releases/download/v7.0/yolov5s.pt

guesses:
  protocol: Scores come from YOLOv5's own scorer. The paper names none.
  cbam: It stands where CBAM-P does, on each backbone output before a top-down concatenation, with a reduction of 16.
  cbam-p: >-
    The convolutions of equation 1 slide along the pooled channels, with one filter each. That is fitted to the claim
    of fewer parameters than CBAM. The block stands before each top-down concatenation, and so on P2 too in the full model.
  cbam-s: The same, with the channel weights first.
  stride16: The last stage keeps its 1,024 channels, its block and SPPF.
  c3bt: >-
    Four heads, BatchNorm and SiLU after the attention, and BoTNet's relative positions, with distances past 63 cells
    taken as 63.
  yolov5s-p2: >-
    The paper says that its TPH-YOLOv5 is built on YOLOv5s, and has CBAM. We take the model that TPH-YOLOv5's authors train,
    which has none, at the width and depth of s and under this paper's recipe.
  megabytes: We count the tensors alone. A file that YOLOv5 saves also holds its grids, 1.1 to 2.4 MB with these heads.
  data: The paper does not list its tiles. We leave out those without objects, and split the rest by a hash.

tables:
  strides:
    title: Table 1, the side of an object on each level
    kind: strides
    sides: [32, 16, 8]
    strides: {P2: 4, P3: 8, P4: 16, P5: 32}
  attention:
    title: Table 2, attention
    rows: [YOLOv5s, CBAM, CBAM-S, CBAM-P]
    metrics: [mAP50, params, gflops]
    gains:
      CBAM: {mAP50: "0.1"}
    fitted: {CBAM-P: [params]}
    versus:
      - {row: CBAM-P, over: CBAM, gains: {mAP50: "0.3", params: lower, gflops: lower}}
      - {row: CBAM-P, over: CBAM-S, gains: {mAP50: higher}}
  heads:
    title: Table 3, heads
    rows: [YOLOv5s, P2-P5, P2-P4]
    metrics: [mAP50, params]
    versus:
      - {row: P2-P5, over: P2-P4, gains: {mAP50: "0.2"}}
    notes: ["In P2-P5, the last two heads are both at stride 16."]
  c3bt:
    title: Table 4, C3BT
    rows: [YOLOv5s, P2-P4, C3BT]
    metrics: [classes, mAP50]
    gains:
      P2-P4: {"class:small-vehicle": "1.2", "class:large-vehicle": "-0.4", "class:ship": "-0.3"}
      C3BT: {mAP50: "0.8", "class:small-vehicle": "2.2", "class:ship": "0.1"}
  ablation:
    title: Table 5, ablation
    rows: [YOLOv5s, CBAM-P, PANet_RS, YOLOv5-RS]
    metrics: [P, R, mAP50, mAP, params, megabytes]
    values:
      YOLOv5-RS: {megabytes: "10.1"}
    gains:
      CBAM-P: {mAP50: higher}
      YOLOv5-RS: {mAP50: "1.5", megabytes: lower}
    versus:
      - {row: PANet_RS, over: CBAM-P, gains: {mAP50: higher}}
      - {row: YOLOv5-RS, over: PANet_RS, gains: {mAP50: higher}}
    notes:
      - Each row adds to the one above, and each step is said to help.
      - Size counts the tensors alone, in half precision. A file that YOLOv5 saves also holds its grids.
  per-class:
    title: Table 6, by class
    rows: [YOLOv5s, YOLOv5-RS]
    metrics: [classes, mAP50]
    gains:
      YOLOv5-RS: {every class: higher, "class:small-vehicle": "3.2"}
  comparison:
    title: Table 7, comparison
    rows: [YOLOv5s, EfficientDet-d4, YOLOX, TPH-YOLOv5, YOLOv7, YOLOv5-RS]
    metrics: [mAP50, mAP, fps, megabytes]
    values:
      YOLOv5-RS: {fps: "65.4"}
    versus:
      - {row: YOLOv5-RS, over: the rest, gains: {mAP50: higher, mAP: higher, megabytes: lower}}
  data:
    title: The DOTA-v set
    kind: data
    values: {images: "9240", boxes: "457528"}

plots:
  sizes: {title: "Fig. 6, the sizes of the objects"}
  gradcam: {title: "Fig. 7, Grad-CAM", rows: [CBAM, CBAM-P]}
  detections: {title: "Figs. 5 and 8, detections with CIoU and with EIoU", rows: [YOLOv5s, PANet_RS, YOLOv5-RS]}
