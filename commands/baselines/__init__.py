"""Making promises, and predicting whether they will be kept."""
