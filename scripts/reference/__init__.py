"""The reference pages that the code can write. Each module has one `page()`."""
