"""Deals images into splits, and finds what two splits share."""
