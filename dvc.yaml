stages:
  prepare-synthetic-easy:
    cmd: bench data prepare synthetic-easy --no-dvc
    outs:
    - data/prepared/synthetic-easy
