"""Detectors, their parts, and what they cost. Importing this package does not import torch."""
