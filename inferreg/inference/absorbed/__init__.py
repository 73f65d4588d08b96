"""Fixed effects that are taken out of the columns, and never made into dummies."""
