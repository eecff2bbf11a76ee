"""From image files to 8-bit RGB pixels: decoding, converting, caching and comparing them."""
