-- On the last event of each commit. See infra/ledger/authentication.py.
ALTER TABLE events ADD COLUMN mac bytea;
