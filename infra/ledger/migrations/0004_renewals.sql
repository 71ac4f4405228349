-- Heartbeats of running attempts. They stay out of the ledger, and only a change in `beats` counts.
CREATE TABLE renewals (
    instance text COLLATE "C" NOT NULL,
    attempt  integer NOT NULL,
    beats    bigint NOT NULL DEFAULT 1,
    PRIMARY KEY (instance, attempt)
);
