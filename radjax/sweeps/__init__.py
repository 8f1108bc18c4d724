"""One job run under many settings. Knows no physics: the job comes as a callable."""
