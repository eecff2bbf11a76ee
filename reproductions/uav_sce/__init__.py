"""UAV detection with spatial correlation enhancement. `paper.yaml` holds its rows, recipe and claims."""
