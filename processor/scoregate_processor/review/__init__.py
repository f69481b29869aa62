"""The review page, on which people read decisions and label their answers."""
