"""A FastAPI endpoint that does nothing: `bare_app.py PORT`."""

import sys

import uvicorn
from fastapi import FastAPI

app = FastAPI()


@app.post("/")
async def nothing():
    return True


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
