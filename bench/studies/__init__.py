"""From a paper to planned runs, results and verdicts."""
