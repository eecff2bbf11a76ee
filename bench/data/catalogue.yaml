# counts: the publisher's, by split or for "all". "unverified" counts come from no primary source.
# downloads: none was tried against its host. The checksums are those that other public projects recorded.

usod:
  about: 3,000 remote-sensing images of small vehicles
  source: https://github.com/yemu1138178251/FFCA-YOLO
  licence: none stated
  citation: Published with FFCA-YOLO; see the source for how to cite it.
  format: yolo
  classes: [vehicle]
  counts:
    all: {images: 3000, boxes: 43378}
  train_images: 2100  # from the stated split of 7:3
  manual: >-
    Download it from https://pan.baidu.com/s/1R5bGR8XHrzOZHDxHybHJkw with the share code 64q4 (Baidu needs an account)

ai-tod:
  about: 28,036 aerial images of tiny objects, a third of them cut from xView
  source: https://github.com/jwwangchn/AI-TOD
  licence: CC BY-NC-SA 4.0, and xView's own terms
  citation: AI-TOD, version 1; see the source for how to cite it.
  format: aitod
  protocol: aitod
  classes: [airplane, bridge, storage-tank, ship, swimming-pool, vehicle, person, wind-mill]
  counts:
    all: {images: 28036, boxes: 700621}
    train: {images: 11214, boxes: 282580, unverified: true}
    val: {images: 2804, boxes: 70424, unverified: true}
    test: {images: 14018, boxes: 347617, unverified: true}
  manual: >-
    Download the folder AI-TOD_wo_xview from https://drive.google.com/drive/folders/1uNY_rcOO5LrWibXRY6l2dvqSbK6xikJp,
    and xView's training images (train_images) from http://xviewdataset.org/#dataset, which needs an account

dota-v1.5:
  about: large aerial scenes with oriented boxes of 16 classes
  source: https://captain-whu.github.io/DOTA/dataset.html
  licence: academic use only, and Google Earth's terms
  citation: Gui-Song Xia, Xiang Bai, Jian Ding and co-authors, CVPR 2018 and IEEE TPAMI (2021).
  format: dota
  protocol: dota-v1.5
  classes: [plane, baseball-diamond, bridge, ground-track-field, small-vehicle, large-vehicle, ship, tennis-court,
    basketball-court, storage-tank, soccer-ball-field, roundabout, harbor, swimming-pool, helicopter, container-crane]
  counts:
    train: {images: 1411, boxes: 210631, unverified: true}
    val: {images: 458, boxes: 69565, unverified: true}
  base_url: https://hf.co/datasets/isaaccorley/dota/resolve/672e63236622f7da6ee37fca44c50ac368b77cab
  downloads:
    dotav1.5_annotations_train.tar.gz: {sha256: 0c8fe411f50331dcb0d1aeef90606045e24d6f34b225630f8b98af3044c469fc}
    dotav1.5_annotations_val.tar.gz: {sha256: d9a5c8412f0094fcba088c8b41e1f214e5dbc22da415beba32289d6b9f32e2a5}
    dotav1.0_images_train.tar.gz: {sha256: 2fd69eeb9ba0c775db007c7fe11d7708fb905a67ca3a663874147434db68e7ac}
    dotav1.0_images_val.tar.gz: {sha256: f7ab9c570b3aba66d07d6ec91801f76c840fde2ffc12b4f8efa02c90aeb32c83}

visdrone:
  about: VisDrone2019-DET, drone views of people and vehicles, with ignored regions
  source: https://github.com/VisDrone/VisDrone-Dataset
  licence: none stated; others report academic, non-commercial terms
  citation: Pengfei Zhu, Longyin Wen, Dawei Du, Xiao Bian, Heng Fan, Qinghua Hu and Haibin Ling, IEEE TPAMI 44(11).
  format: visdrone
  protocol: visdrone
  classes: [pedestrian, people, bicycle, car, van, truck, tricycle, awning-tricycle, bus, motor]
  counts:
    train: {images: 6471, boxes: 343205, classes: [79337, 27059, 10480, 144867, 24956, 12875, 4812, 3246, 5926, 29647]}
    val: {images: 548, boxes: 38759, classes: [8844, 5125, 1287, 14064, 1975, 750, 1045, 532, 251, 4886]}
    test: {images: 1610, boxes: 75102}
  base_url: https://github.com/ultralytics/assets/releases/download/v0.0.0
  downloads:
    VisDrone2019-DET-train.zip: {sha256: 86a77eba93137bfc16e4993860de9245b0675c0dba0d3ab98fb458699e256f84}
    VisDrone2019-DET-val.zip: {sha256: abeea063037e5d20398837deb11084e652402a34ddf4f207bdf541a6f2a35ef9}
    VisDrone2019-DET-test-dev.zip:
      sha256: b28a94b06dfd9e36ce77ff8155fb82b9d2c030f198a76105933bd56c6ea6a68d
      other_sha256: 78b0c5078a14ee43d0b803a354e76016d7260d1704cfd1c2dc821858d839e261  # the publisher's own packing

hit-uav:
  about: 2,898 thermal drone images of people and vehicles
  source: https://github.com/suojiashun/HIT-UAV-Infrared-Thermal-Dataset
  licence: CC BY 4.0
  citation: >-
    Jiashun Suo, Tianyi Wang, Xingzhou Zhang, Haiyang Chen, Wei Zhou and Weisong Shi, Scientific Data 10, 227 (2023),
    doi:10.1038/s41597-023-02066-6.
  format: voc
  only: normal_xml  # the repository holds every image four times
  classes: [Person, Car, Bicycle, OtherVehicle, DontCare]
  counts:
    train: {images: 2029, boxes: 17628, classes: [8533, 5253, 3630, 102, 110]}
    val: {images: 290, boxes: 2460, classes: [1168, 719, 554, 12, 7]}
    test: {images: 579, boxes: 4811}
  base_url: https://github.com/suojiashun/HIT-UAV-Infrared-Thermal-Dataset/archive
  downloads:
    f8100db7ce3ab602005dd9f32854bb57d4de9b87.zip: {}

dut-anti-uav:
  about: DUT Anti-UAV's detection part, 10,000 pictures of drones
  source: https://github.com/wangdongdut/DUT-Anti-UAV
  licence: the repository is Apache 2.0, and does not say whether that covers the images
  citation: DUT Anti-UAV; see the source for how to cite it.
  format: voc
  classes: [UAV]
  counts:  # sources disagree on which of val and test has 2,200 images and which 2,600
    all: {images: 10000}
    train: {images: 5200}
  downloads:
    train.zip:
      url: https://drive.usercontent.google.com/download?export=download&confirm=t&id=1RVsSGPUKTdmoyoPTBTWwroyulLek1eTj
      sha256: 14f927290556df60e23cedfa80dffc10dc21e4a3b6843e150cfc49644376eece
    val.zip:
      url: https://drive.usercontent.google.com/download?export=download&confirm=t&id=1333uEQfGuqTKslRkkeLSCxylh6AQ0X6n
      sha256: 238be0ceb3e7c5be6711ee3247e49df2750d52f91f54f5366c68bebac112ebf8
    test.zip:
      url: https://drive.usercontent.google.com/download?export=download&confirm=t&id=1L1zeW1EMDLlXHClSDcCjl3rs_A6sVai0
      sha256: a671989a01cff98c684aeb084e59b86f4152c50499d86152eb970a9fc7fb1cbe

# The papers' derived sets. Neither paper lists its tiles, so dropping empty ones and the seeded draws are our guesses.
dota-v: &dota-v
  about: YOLOv5-RS's vehicles and ships in tiles of DOTA-v1.5, split 6:2:2 by scene
  from: dota-v1.5
  keep_classes: {small-vehicle: small-vehicle, large-vehicle: large-vehicle, ship: ship}
  tile: {size: 1024, gap: 200}
  drop_empty: true
  split: {by: scene, shares: {train: 0.6, val: 0.2, test: 0.2}}
  counts:
    all: {images: 9240, boxes: 457528}

dota-v-by-tile:
  <<: *dota-v
  about: the same tiles, split by tile as in that paper, so that overlapping tiles leak between splits
  split: {by: tile, shares: {train: 0.6, val: 0.2, test: 0.2}}

msfe-crops: &msfe-crops
  about: MSFE-CNN's six classes in 1,729 crops of 500×375 from DOTA-v1.5, split by scene
  from: dota-v1.5
  keep_classes: {plane: plane, ship: ship, small-vehicle: car, storage-tank: storage-tank,
    baseball-diamond: baseball-diamond, tennis-court: tennis-court}
  tile: {size: [500, 375], gap: 0, drop_cut: true}
  drop_empty: true
  sample: 1729
  split: {by: scene, shares: {train: 0.725, val: 0.275}}  # the paper's shares of boxes
  counts:
    all: {images: 1729, boxes: 9740}

msfe-crops-with-test:
  <<: *msfe-crops
  about: the same crops, with 960 to train on and 280 to validate on as in that paper, and the rest to test on
  split: {by: scene, shares: {train: 960, val: 280, test: 489}}

synthetic:
  about: drawn air-to-ground frames of 608 px, with most targets under 10 px
  licence: Apache-2.0
  scenes: {size: 608, frames: 2000}

synthetic-easy:
  about: drawn frames of 96 px with clear targets, for smoke tests
  licence: Apache-2.0
  scenes: {size: 96, frames: 880, frames_per_flight: 1, car_length: [11, 15], density: 60, clutter: 0}

synthetic-easy-cluttered:
  about: the same with trees and buildings, which hide some of the targets
  licence: Apache-2.0
  scenes: {size: 96, frames: 880, frames_per_flight: 1, car_length: [11, 15], density: 60, clutter: 1}
