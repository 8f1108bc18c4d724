"""How programs run: devices, sharding, checkpoints, the compile cache and compiler tricks."""
