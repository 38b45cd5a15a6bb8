CREATE TABLE accounts (cents bigint NOT NULL);
INSERT INTO accounts VALUES (0);
CREATE TABLE entries (deposit text NOT NULL, cents bigint NOT NULL);
CREATE TABLE claims (deposit text PRIMARY KEY);
