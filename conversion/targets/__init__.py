"""Other compilers: the ops that each takes, and rules for the rest."""
