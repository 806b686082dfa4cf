"""NumPy functions generated from the derived equations."""
