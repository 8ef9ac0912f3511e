-- Not history: how far each feed has come, and what the log must not hold of a webhook.

CREATE TABLE jobledger.subscriptions (
    owner text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    query text NOT NULL,
    position bigint NOT NULL,
    saved_at bigint NOT NULL,
    -- Only the consumer that has this may save. Whoever subscribes or resets draws a new one.
    turn text NOT NULL DEFAULT gen_random_uuid(),
    PRIMARY KEY (owner, name)
);

CREATE TABLE jobledger.webhooks (
    name text COLLATE "C" PRIMARY KEY,
    url text NOT NULL,
    types text[] NOT NULL,
    is_unveiled boolean NOT NULL,
    timeout double precision NOT NULL,
    secret text NOT NULL,
    position bigint NOT NULL,
    old_secret text,
    old_secret_until bigint NOT NULL DEFAULT 0,
    -- An operator's change draws a new one, so that a delivery under way cannot undo it.
    turn text NOT NULL DEFAULT gen_random_uuid(),
    delivered_at bigint,
    -- Since the last delivery.
    failures integer NOT NULL DEFAULT 0,
    retry_at bigint,
    error text,
    failed_at bigint,
    -- The lease of the server that delivers it.
    holder text,
    held_until bigint NOT NULL DEFAULT 0
);
