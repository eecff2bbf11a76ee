"""The papers that ship with bench. Each is found through its `bench.papers` entry point."""
