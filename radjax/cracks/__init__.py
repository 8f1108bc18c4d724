"""Straight cracks in a conducting disk, from voltages on its edge (Andersen, Brooks and Hansen, 2001)."""
