"""Datasets: their readers, the catalogue, the synthetic scenes and the cache of decoded images."""
