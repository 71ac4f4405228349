"""Workers on other machines: Celery tells them of work, and they take it over HTTP."""
