-- The last report of each continuous instance. It stays out of the ledger.
CREATE TABLE progress (
    instance    text COLLATE "C" PRIMARY KEY,
    attempt     integer NOT NULL,
    reported_at timestamptz NOT NULL,
    report      jsonb NOT NULL
);
