"""Model APIs as pure codecs, and the client that drives them."""
