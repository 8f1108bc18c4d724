"""Metropolis-Hastings moves, one kind a file.

A move is a pure function `move(noise, particle, target) -> Proposal` of arrays whose trailing
axes are the batch. It only proposes; `metropolis.step` evaluates, accepts and rejects, so all
moves share one compiled likelihood. `radjax.testing.prior_recovery` checks that a move is right.
"""
