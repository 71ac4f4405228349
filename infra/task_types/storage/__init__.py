"""Files on the worker and in object stores. Nothing here imports pyarrow or SQLAlchemy."""
