-- Schema 1, in PostgreSQL, with one player.
CREATE TABLE hordegrid_schema (version integer NOT NULL);
CREATE TABLE hordegrid_players (
    client_id bigint PRIMARY KEY,
    login bigint NOT NULL,
    data bytea NOT NULL,
    logged_in_at timestamp with time zone NOT NULL
);
INSERT INTO hordegrid_schema VALUES (1);
INSERT INTO hordegrid_players
VALUES (-1, 1, '\x82a4676f6c6407a362616792a3617865c40100', '2027-01-01 00:00:00+00');
