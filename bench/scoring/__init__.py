"""One matcher, and each scoring protocol as a small definition on top of it."""
