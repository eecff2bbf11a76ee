"""One engine for every detector, on a GPU or a CPU: from a recipe and a dataset to a run."""
