-- Tables with no columns, very many columns, and very large values.
CREATE TABLE no_columns ();
INSERT INTO no_columns DEFAULT VALUES;
INSERT INTO no_columns SELECT FROM generate_series(1, 5000);
CALL move_rows();
SELECT count(*) FROM no_columns;
ANALYZE no_columns;
SELECT reltuples FROM pg_class WHERE oid = 'no_columns'::regclass;
ALTER TABLE no_columns ADD a int DEFAULT 3, ADD b text;
SELECT count(*), sum(a), count(b) FROM no_columns;
ALTER TABLE no_columns DROP a, DROP b;
VACUUM FULL no_columns;
DELETE FROM no_columns;
CALL move_rows();
SELECT count(*) FROM no_columns;

SELECT format('CREATE TABLE wide AS SELECT %s FROM generate_series(1, 20) g',
              string_agg(format('nullif(g + %s, 30) AS c%1$s', n), ', '))
FROM generate_series(1, 1600) n \gexec
CALL move_rows();
UPDATE wide SET c1600 = 0 WHERE c1 = 5;
SELECT md5(string_agg(wide::text, ',' ORDER BY c1)), sum(c1600) FROM wide;

CREATE TABLE large (k int PRIMARY KEY, v text, w bytea);
INSERT INTO large
SELECT g, (SELECT string_agg(md5((g + n)::text), '') FROM generate_series(1, 10 ^ g::numeric) n),
       convert_to(repeat('abc', (10 ^ (g + 2))::int), 'UTF8')
FROM generate_series(1, 4) g;
CALL move_rows();
SELECT k, length(v), md5(v), md5(w), substr(v, 200, 10) FROM large ORDER BY k;
UPDATE large SET k = k + 10;
SELECT md5(v) FROM large WHERE k = 14;

-- Values that a heap table stores out of line must be copied, because that table may be dropped.
CREATE TABLE source USING heap AS SELECT *, ARRAY[v, v] AS a, large AS whole FROM large;
CREATE TABLE copied AS SELECT * FROM source;
INSERT INTO copied SELECT * FROM source WHERE k = 13;
UPDATE copied c SET v = s.v FROM source s WHERE s.k = c.k + 1;
DROP TABLE source;
CALL move_rows();
SELECT k, md5(copied::text) FROM copied ORDER BY 1, 2;
