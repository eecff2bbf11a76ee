"""Makes a named dataset from its definition, and keeps it up to date."""
