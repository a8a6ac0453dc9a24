"""Nearest-neighbor search: the engines, the choice among them, and the recall that they reach."""
