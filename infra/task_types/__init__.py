"""The running half of each type that is written in Python. Only a worker imports these."""
