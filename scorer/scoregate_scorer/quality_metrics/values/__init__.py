"""Typed values: amounts, dates, times, codes and links, compared by meaning and not by spelling."""
