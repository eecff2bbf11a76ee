tiles:
  from: frames
  tile: {size: 48, gap: 8}
