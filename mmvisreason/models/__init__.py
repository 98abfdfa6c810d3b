"""Networks. Importing this package registers them."""
