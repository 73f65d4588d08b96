"""Multiple imputation: drawing the missing values, and pooling the fits to each completed set."""
