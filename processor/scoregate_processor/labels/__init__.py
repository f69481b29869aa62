"""Labels mark answers as good or bad. This package reads label files, and computes rates."""
