"""Random walks, drives, flights and grids, from a simulator that shares no code with radjax."""
