"""Reading a data source's catalogue. Only a worker imports this."""
