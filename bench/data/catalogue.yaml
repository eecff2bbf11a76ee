usod:
  about: 3,000 remote-sensing images of small vehicles, published with FFCA-YOLO
  classes: 1
  counts: {images: 3000, boxes: 43378}
  train_images: 2100  # from the stated split of 7:3
  obtain: >-
    Download it from https://pan.baidu.com/s/1R5bGR8XHrzOZHDxHybHJkw (share code 64q4; Baidu needs an account), as
    linked from https://github.com/yemu1138178251/FFCA-YOLO

synthetic:
  about: drawn air-to-ground frames of 608 px, with most targets under 10 px
  scenes: {size: 608, frames: {train: 1400, val: 200, test: 400}, car_length: [4.5, 8], targets: [10, 40], clutter: 1.0}

synthetic-easy:
  about: drawn frames of 96 px with clear targets, for smoke tests
  scenes: {size: 96, frames: {train: 640, val: 32, test: 96}, car_length: [11, 15], targets: [4, 7], clutter: 0.0}
