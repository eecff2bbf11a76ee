"""Weak, small targets seen from the air. Its three changes are all in the core, so `paper.yaml` is all there is."""
