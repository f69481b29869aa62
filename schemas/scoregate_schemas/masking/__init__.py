"""Hides parts of a response. A worker finds the masks, and a gateway applies them. Pure.

A mask overwrites characters with as many others. So the offsets in citations stay right, and a
value is masked in place however it is split into parts, frames or tokens.
"""
