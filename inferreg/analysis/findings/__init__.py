"""What a report may say of each predictor: the statements, their evidence and their verdicts."""
