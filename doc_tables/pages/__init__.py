"""One module for each page that has generated regions. It names its `PAGE`, and returns its `regions()`."""
