"""One engine for every detector, on a GPU or a CPU: recipe, batches, loop, runs and prediction."""
