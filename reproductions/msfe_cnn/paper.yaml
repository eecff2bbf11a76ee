title: Remote sensing object detection based on multi-scale feature enhancement CNNs
citation: Zhou Qinhan, Wang Zhen. Air Force Engineering University, Xi'an.

data: msfe-crops-with-test
protocol: voc
base: ssd
full_model: MSFE-CNNs

changes:
  shallow: reproductions.msfe_cnn.model:SHALLOW
  deep: reproductions.msfe_cnn.model:DEEP
  self-attention: reproductions.msfe_cnn.model:SELF_ATTENTION
  pyramid-attention: reproductions.msfe_cnn.model:PYRAMID_ATTENTION
  focal: reproductions.msfe_cnn.model:FOCAL

rows:
  SSD: []
  YOLOv3:
    base: yolov3
    recipe:
      weights: {value: none, source: guess, reason: "we read no format in which Darknet-53's ImageNet weights are published"}
  Faster-R-CNN:
    base: faster-rcnn
    recipe:
      weights: {value: "hf:timm/resnet50.tv_in1k", source: guess, reason: "the paper names no backbone"}
  MSFE-CNNs: [shallow, deep, self-attention, pyramid-attention, focal]
  # The same runs, scored at other thresholds.
  Match 0.3: {of: MSFE-CNNs, iou: 0.3}
  Match 0.4: {of: MSFE-CNNs, iou: 0.4}
  Match 0.5: {of: MSFE-CNNs, iou: 0.5}
  Match 0.6: {of: MSFE-CNNs, iou: 0.6}
  Match 0.7: {of: MSFE-CNNs, iou: 0.7}
  NMS 0.3: {of: MSFE-CNNs, recipe: {nms_iou: {value: 0.3, source: guess}}}
  NMS 0.4: {of: MSFE-CNNs, recipe: {nms_iou: {value: 0.4, source: guess}}}
  NMS 0.5: {of: MSFE-CNNs, recipe: {nms_iou: {value: 0.5, source: guess}}}
  NMS 0.6: {of: MSFE-CNNs, recipe: {nms_iou: {value: 0.6, source: guess}}}
  NMS 0.7: {of: MSFE-CNNs, recipe: {nms_iou: {value: 0.7, source: guess}}}

recipe:
  weights: {value: "hf:timm/vgg16.tv_in1k", source: paper, reason: "it says ImageNet; that the backbone is VGG16 is our guess"}
  optimiser: {value: adam, source: paper}
  momentum: {value: 0.92, source: paper}
  weight_decay: {value: 0.005, source: paper}
  rotate: {value: 20, source: paper}
  schedule: {value: steps, source: paper}
  lr: {value: 0.0001, source: paper}
  frozen_lr: {value: 0.001, source: paper}
  decay_every: {value: 0.3, source: paper, reason: "3,000 of 10,000 iterations"}
  frozen_decay_every: {value: 0.1, source: paper, reason: "1,000 of 10,000 iterations"}
  frozen: {value: 0.3, source: guess, reason: "by then the first stage's rate has fallen below the second's"}
  epochs: {value: 333, source: guess, reason: "10,000 steps, each on 32 of the 960 training crops"}
  batch: {value: 32, source: guess, reason: "each batch is said to hold 32 images, and the 'number of batches' to be 8"}
  nominal_batch: {value: 32, source: guess, reason: "no summing of batches is mentioned"}
  size: {value: 512, source: guess, reason: "the nearest to the crops' 500 px"}
  nms_iou: {value: 0.5, source: guess, reason: "Table 2's IoU threshold of 0.5 may be that of NMS too"}
  mosaic: &unmentioned {value: 0, source: guess, reason: "the paper does not mention it"}
  scale: *unmentioned
  translate: *unmentioned
  hue: *unmentioned
  saturation: *unmentioned
  value: *unmentioned
  flip: *unmentioned
  ema_decay: *unmentioned
  warmup_epochs: *unmentioned
  warmup_batches: *unmentioned

guesses:
  protocol: Scores follow VOC's all-point rule. The paper says only that AP is the area under the curve.
  base: SSD with VGG16 and its usual default boxes. The paper names no backbone, and gives no values for its equation 11.
  data: >-
    The paper does not list its crops. Ours are cut from DOTA-v1.5 without overlap, and drawn by a hash. Its cars are
    DOTA's small vehicles. Its 280 images are the validation set, and the 489 that remain are the test set.
  rotation: Each sample is turned by a random multiple of 20°, and a box becomes the hull of its turned corners.
  schedule: An iteration is one step. The first stage, which trains "part of the weights", leaves out those from ImageNet.
  shallow: On conv4_3 and fc7. k is 3, with two groups and a dilation of 3; the branches take ¼, ¼ and ½ of the channels.
  deep: On the four extra maps. k is 3, the appended part is a quarter as wide, and a last 1×1 restores the channels.
  self-attention: >-
    After conv5_3. Q and K have an eighth of the channels, and the result is added to the input with a learnt gain that
    starts at 0.1.
  pyramid-attention: On conv4_3, after its enhancement, at a quarter of the channels. The largest kernel is on the finest level.
  focal: Over a softmax, with α = 0.25 and γ = 2, and heads that start by giving objects a chance of 1%.

tables:
  matching-threshold:
    title: Table 1, read as the IoU that a hit needs
    rows: [Match 0.3, Match 0.4, Match 0.5, Match 0.6, Match 0.7]
    metrics: [precision, recall, mean AP]
    notes: ["Recall falls with this threshold, so we hold the paper's claims against that of NMS."]
  nms-threshold:
    title: Table 1, read as the IoU of NMS
    rows: [NMS 0.3, NMS 0.4, NMS 0.5, NMS 0.6, NMS 0.7]
    metrics: [precision, recall, mean AP]
    gains:
      NMS 0.7: {precision: lower, recall: higher}
    versus:
      - {row: NMS 0.5, over: the rest, gains: {mean AP: higher}}
  comparison:
    title: Table 2, comparison
    rows: &compared [SSD, YOLOv3, Faster-R-CNN, MSFE-CNNs]
    metrics: [mAP50, fps, params, gflops]
    values:
      SSD: {mAP50: "77.4"}
      YOLOv3: {mAP50: "75.6"}
      Faster-R-CNN: {mAP50: "71.8"}
      MSFE-CNNs: {mAP50: "81.0"}
    derived: {YOLOv3: [mAP50], Faster-R-CNN: [mAP50]}
    gains:
      MSFE-CNNs: {mAP50: "3.6", fps: higher}
    versus:
      - {row: MSFE-CNNs, over: YOLOv3, gains: {mAP50: "5.4"}}
      - {row: MSFE-CNNs, over: Faster-R-CNN, gains: {mAP50: "9.2"}}
  per-class:
    title: Table 2, by class
    rows: *compared
    metrics: [classes, mAP50]
    versus:
      - {row: MSFE-CNNs, over: the rest, gains: {"class:car": "5.1", "class:ship": "2.3", "class:plane": "3.4"}}
  data:
    title: The crops
    kind: data
    values: {images: "1729", boxes: "9740"}
    notes:
      - Our preparation draws 1,729 crops because the paper does, so that count is no evidence.
      - The paper calls objects small under 32×32 px, and medium under 64×64. Most of its objects are said to be one of the two.
    fitted: [images]

plots:
  detections: {title: "Figs. 5 and 6, detections"}
  gradcam: null
