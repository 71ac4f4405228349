"""A function travels to a worker as files: its definition, and the resource that it is made from.

So a submit pins it, a release shows it and names its authors, just as for a resource.
"""

FOLDER = "@functions"  # no resource's name holds an @


def definition_file(function: str) -> str:
    return f"{FOLDER}/{function}.json"


def resource_file(function: str, resource: str) -> str:
    return f"{FOLDER}/{function}/{resource.partition('@')[0]}"
