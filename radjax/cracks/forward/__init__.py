"""The parts of the forward solver: the Galerkin system, the rows of a protocol, and small batched solves."""
