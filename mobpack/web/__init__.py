"""Static sites that run a pack in the browser."""
