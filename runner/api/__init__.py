"""What the product does, for the command line, the web app and Python programs. It calls none of them."""
