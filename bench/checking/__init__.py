"""The regression gate: fresh measurements, held against a committed baseline."""
