"""Datasets: reading, obtaining, preparing, tiling, drawing, auditing and exporting them."""
