scaled:
  from: thermal
  ignore:
  - sign
  scale: 7000:8020
  split:
    shares:
      test: 1
      train: 2
      val: 1

tiles:
  from: scaled
  tile:
    drop_cut: false
    gap: 0
    size: 32
