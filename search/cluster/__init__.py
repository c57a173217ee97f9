"""Reaching a cluster from a laptop."""
