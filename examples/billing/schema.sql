CREATE TABLE invoices (
    id       bigserial PRIMARY KEY,
    customer text NOT NULL,
    state    text NOT NULL DEFAULT 'new', -- new, sending or sent
    tries    integer NOT NULL DEFAULT 0
);
