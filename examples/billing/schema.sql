CREATE TABLE invoices (
    id       bigserial PRIMARY KEY,
    customer text NOT NULL,
    token    bigint NOT NULL,             -- of the term that took it
    state    text NOT NULL DEFAULT 'new', -- new, sending or sent
    tries    integer NOT NULL DEFAULT 0
);

-- The highest token that the database has seen.
CREATE TABLE baton_fence (resource text PRIMARY KEY, token bigint NOT NULL);
