"""Tables and plots, rendered from stored results."""
