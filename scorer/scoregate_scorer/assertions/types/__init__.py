"""One module for each family of assertion types."""
