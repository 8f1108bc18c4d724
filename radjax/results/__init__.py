"""From a sampler's draws to an answer: relabelling, summaries, diagnostics and files."""
