"""Darknet's files, to and from plain values."""
