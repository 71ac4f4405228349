"""The keys that all servers of an installation share. The database knows only their hashes."""

from hashlib import sha256

from domain.audit.checkpoints import SEED_BYTES
from infra.system.data_folder import DataFolder, UnusableFolder
from projections.tables import Connection

SECRETS_KEY, SIGNING_KEY = "secrets.key", "checkpoints.key"

_BYTES = {SECRETS_KEY: 64, SIGNING_KEY: SEED_BYTES}

_IF_LOST = {
    SECRETS_KEY: "set every secret, source, webhook, alert channel and contact again",
    SIGNING_KEY: "run `flowledger audit rekey`",
}


def keys_in(folder: DataFolder) -> dict[str, bytes]:
    """Those that it lacks are made."""
    return {file: folder.key(file, size) for file, size in _BYTES.items()}


def has_only_new(connection: Connection, keys: dict[str, bytes]) -> bool:
    known = {row["hash"] for row in connection.execute("SELECT hash FROM key_hashes")}
    return bool(known) and known.isdisjoint(sha256(key).hexdigest() for key in keys.values())


def require_shared_keys(
    connection: Connection, folder: DataFolder, keys: dict[str, bytes], replace: bool = False
) -> None:
    """The first server's keys become the installation's, and with `replace` so do these."""
    statement = """
        INSERT INTO key_hashes AS k VALUES (%s, %s) ON CONFLICT (file)
        DO UPDATE SET hash = CASE WHEN %s THEN excluded.hash ELSE k.hash END
        RETURNING hash = %s AS is_ours
    """
    wrong = []
    with connection.transaction():
        for file, key in keys.items():
            digest = sha256(key).hexdigest()
            [row] = connection.execute(statement, [file, digest, replace, digest])
            wrong += [] if row["is_ours"] else [file]
        if wrong:
            raise UnusableFolder(
                f"{folder.path} does not hold this database's {' and '.join(wrong)}. Copy from "
                "another server's data folder, or unzip from a backup. If no copy is left, start "
                f"once with --accept-new-keys; then {', and '.join(_IF_LOST[f] for f in wrong)}."
            )
