-- By which a server sees that its data folder holds the installation's keys.
CREATE TABLE key_hashes (
    file text PRIMARY KEY,
    hash text NOT NULL
);
