"""MSFE-CNNs. `paper.yaml` holds its rows, recipe and claims."""
