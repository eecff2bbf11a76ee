"""A paper as typed data: reading it, checking it, and the library in which it is found."""
