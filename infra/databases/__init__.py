"""Users' databases, through SQLAlchemy. Only the running halves of task types import this."""
