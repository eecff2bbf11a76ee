"""Runs that a function of the user's trains in another framework."""
