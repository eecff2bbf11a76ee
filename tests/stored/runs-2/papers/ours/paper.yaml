base: tiny.yaml
full_model: File
rows:
  File: []
  Function: {function: .trainer:train}
tables:
  comparison: {title: comparison, rows: [File, Function], metrics: [mAP50, params]}
