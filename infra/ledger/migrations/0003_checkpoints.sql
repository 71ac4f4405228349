-- Signed statements of the ledger's size and root. They are about the events, and none of them.
CREATE TABLE checkpoints (
    size bigint PRIMARY KEY,
    note text NOT NULL,  -- see domain/audit/checkpoints.py
    key  text NOT NULL   -- the verifier key of its signer
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON checkpoints
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();
