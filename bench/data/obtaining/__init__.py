"""Brings a dataset's files into a workspace, and has DVC record them."""
