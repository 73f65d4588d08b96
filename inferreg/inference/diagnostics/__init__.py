"""Whether a least-squares fit can be trusted."""
