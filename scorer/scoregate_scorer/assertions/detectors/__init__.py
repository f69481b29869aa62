"""Detectors of personal data and secrets. Each is a module with a `find_values` function.

A detector imports python-stdnum or phonenumbers only when it has a candidate to validate, because
each import takes tens of milliseconds.
"""
