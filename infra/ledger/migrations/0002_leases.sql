-- Work that one server at a time should do, and how far along the ledger it has got.
CREATE TABLE leases (
    name       text COLLATE "C" PRIMARY KEY,
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL,
    position   bigint NOT NULL DEFAULT 0
);
