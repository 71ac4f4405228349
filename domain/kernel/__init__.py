"""What every subject is built from: models, events, aggregates, indexes and refusals."""
