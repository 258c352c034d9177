-- For PostgreSQL. Debezium watches the first table, and job.sql writes the others.
CREATE TABLE customers (
  id int PRIMARY KEY,
  country text NOT NULL,
  credit_limit numeric(10, 2) NOT NULL DEFAULT 1000,
  joined timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE totals (country text PRIMARY KEY, payments bigint NOT NULL, amount numeric(20, 2) NOT NULL);
CREATE TABLE large_payments (id bigint NOT NULL, amount numeric(12, 2) NOT NULL, paid timestamptz NOT NULL);

INSERT INTO customers SELECT id, (ARRAY['BR', 'DE', 'IN', 'JP', 'US'])[id % 5 + 1] FROM generate_series(0, 199) AS id;
