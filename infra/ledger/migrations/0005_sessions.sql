-- Browsers that are signed in to the console, and sign-in links that nobody has opened yet.
CREATE TABLE sessions (
    digest     text COLLATE "C" PRIMARY KEY,  -- of the cookie or of the link's code
    kind       text NOT NULL CHECK (kind IN ('cookie', 'link')),
    token_id   text NOT NULL,
    expires_at timestamptz NOT NULL
);
