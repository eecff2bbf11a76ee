title: On weak, small targets seen from the air
citation: Yang Wentao, Zhang Weiguang. Xi'an Technological University.

data: its rendered video
unpublished:
  its rendered video: {classes: 3, stand_in: synthetic}
protocol: yolov5
base: yolov5m-v5.0
full_model: Improved

rows:
  YOLOv5m: [giou]
  SSD:
    base: ssd
    recipe:
      weights: {value: "hf:timm/vgg16.tv_in1k", source: baseline}
  Plain-NMS: [p2, diou]
  Improved: [p2, diou, diou-nms]

recipe:
  size: {value: 608, source: guess, reason: "the paper uses it only to illustrate the sizes of the maps"}
  mosaic: {value: 1, source: paper}
  auto_anchor: {value: true, source: paper}
  weights: {value: yolov5m.pt, source: paper}
  epochs: {value: 300, source: guess, reason: "the default of YOLOv5 v5.0"}
downloads:
  yolov5m.pt: https://github.com/ultralytics/yolov5/releases/download/v5.0/yolov5m.pt

quick:
  data: synthetic-easy-cluttered

guesses:
  protocol: Scores come from the scorer of YOLOv5 v7.0. The paper names none, and v5.0's own gives less.
  classes: Three. With two, a gain of 11.6 for cars and 4.1 on average would make the other class worse.
  base: >-
    Release v5.0, with its schedule, since the paper describes Focus and SPP. It names no release. The classes' starting
    bias and the filter on thin boxes are those of v7.0.
  p2: The fourth level is laid out as in YOLOv5's own P2 model.
  diou-nms: It removes a box when IoU − d²/c² exceeds the threshold of plain NMS.

tables:
  per-class:
    title: Table 1, by class
    rows: &compared [YOLOv5m, SSD, Improved]
    metrics: [classes, mAP50]
    gains:
      Improved: {"class:car": "11.6"}
    versus:
      - {row: Improved, over: the rest, gains: {every class: higher}}
  comparison:
    title: Table 2, comparison
    rows: *compared
    metrics: [P, mAP50, ms, params, gflops]
    values:
      YOLOv5m: {mAP50: "85.6"}
      SSD: {mAP50: "68.0"}
      Improved: {mAP50: "89.7"}
    gains:
      Improved: {P: "3.3", mAP50: "4.1", ms: "8"}
    versus:
      - {row: Improved, over: the rest, gains: {P: higher}}
  occlusion:
    title: Recall by how much of an object is hidden
    rows: [YOLOv5m, Plain-NMS, Improved]
    metrics: [in the open, to 25% hidden, to 50% hidden, over 50% hidden]
    gains:
      Improved: &hidden {to 25% hidden: higher, to 50% hidden: higher, over 50% hidden: higher}
    versus:
      - {row: Improved, over: Plain-NMS, gains: *hidden}
    notes:
      - The paper gives no number here. It shows examples, and credits DIoU-NMS.
      - Plain-NMS is the improved model's own weights without it.

plots:
  curves: {title: "Fig. 7, training"}
  detections: {title: "Fig. 8, detections"}
  occluded: {title: "Fig. 9, detections of hidden targets"}
