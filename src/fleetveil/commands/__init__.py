"""One module for each command. It reads its arguments, calls down, and prints."""
