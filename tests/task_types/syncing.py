def sync(origin, to, **settings):
    return {"type": "sync", "from": origin, "to": to, **settings}


def file(path, **options):
    return {"file": str(path), **options}


def table(warehouse, name="t"):
    return {"source": warehouse.name, "table": name}


def query(warehouse, sql):
    return {"source": warehouse.name, "query": sql}


def csv(folder, content, name="in.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return file(folder / name, **options)
