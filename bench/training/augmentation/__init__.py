"""Mosaic, warps, colour, mixup and copy-paste, for a whole batch at once."""
