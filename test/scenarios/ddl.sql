-- ALTER TABLE, rewrites, materialized views, temporary and unlogged tables.
CREATE TABLE t (k int PRIMARY KEY, v text, dropped int);
CREATE FUNCTION get_digest() RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN RETURN (SELECT count(*) || ' ' || md5(string_agg(t::text, ',' ORDER BY k)) FROM t); END $$;
INSERT INTO t SELECT g, 'v' || g, g FROM generate_series(1, 500) g;
CALL move_rows();
ALTER TABLE t ADD a int DEFAULT 8, ADD b text DEFAULT 'old', ADD c numeric, DROP dropped;
ALTER TABLE t ALTER a SET DEFAULT 9, ALTER b DROP DEFAULT;
INSERT INTO t (k) SELECT generate_series(501, 600);
UPDATE t SET c = k / 8.0 WHERE k % 5 = 0;
SELECT a, b, count(*), sum(c) FROM t GROUP BY a, b ORDER BY a;
SELECT count(*) FROM t WHERE a = 8 AND b IS NOT NULL AND c IS NULL;
CALL move_rows();
SELECT get_digest();

ALTER TABLE t ALTER v TYPE varchar, ALTER b TYPE text COLLATE "C";
SELECT get_digest();
ALTER TABLE t ALTER k TYPE bigint, ALTER a TYPE text USING a || '!';
CALL move_rows();
ALTER TABLE t ADD d float8 DEFAULT (random() * 0), ADD e serial;
SELECT count(DISTINCT e), sum(d) FROM t;
ALTER TABLE t DROP e;
ALTER TABLE t ALTER v SET NOT NULL; -- fails
ALTER TABLE t ADD CHECK (k < 600); -- fails
ALTER TABLE t ADD CHECK (k <= 600), ALTER a SET NOT NULL;
ALTER TABLE t RENAME v TO w;
DELETE FROM t WHERE k % 4 = 0;
SELECT get_digest();
VACUUM FULL t;
SELECT get_digest();
CREATE INDEX t_descending ON t (k DESC);
CALL move_rows();
CLUSTER t USING t_descending;
SELECT k FROM t LIMIT 3;
SELECT * FROM t WHERE k = 5;
ALTER TABLE t SET UNLOGGED;
CALL move_rows();
UPDATE t SET w = 'unlogged' WHERE k < 10;
ALTER TABLE t SET LOGGED;
SELECT get_digest();
ALTER TABLE t SET ACCESS METHOD heap;
SELECT get_digest();
ALTER TABLE t SET ACCESS METHOD :method;
CALL move_rows();
ALTER TABLE t SET TABLESPACE other_tablespace;
UPDATE t SET w = 'moved' WHERE k < 5;
SELECT get_digest();

BEGIN;
INSERT INTO t (k, a) VALUES (0, 'new');
ALTER TABLE t ALTER k TYPE int;
INSERT INTO t (k, a) VALUES (-1, 'newer');
VACUUM t; -- fails
ROLLBACK;
BEGIN;
DELETE FROM t WHERE k < 100;
CLUSTER t;
SELECT get_digest();
DROP TABLE t;
ROLLBACK;
BEGIN;
TRUNCATE t;
INSERT INTO t (k, a) VALUES (1, 'first');
CALL move_rows();
TRUNCATE t;
INSERT INTO t (k, a) VALUES (1, 'second');
SELECT get_digest();
ROLLBACK;
SELECT get_digest();

VACUUM ANALYZE t;
SELECT reltuples FROM pg_class WHERE oid = 't'::regclass;
SELECT attname, null_frac, n_distinct FROM pg_stats WHERE tablename = 't' AND schemaname = current_schema ORDER BY 1;

CREATE MATERIALIZED VIEW m AS SELECT k % 10 AS digit, count(*) FROM t GROUP BY 1;
CREATE UNIQUE INDEX ON m (digit);
CALL move_rows();
DELETE FROM t WHERE k % 10 = 1 OR k = 2;
REFRESH MATERIALIZED VIEW CONCURRENTLY m;
SELECT * FROM m ORDER BY digit;
REFRESH MATERIALIZED VIEW m WITH NO DATA;
TABLE m; -- fails
REFRESH MATERIALIZED VIEW m;
SELECT * FROM m ORDER BY digit;

SELECT k INTO selected FROM t WHERE k < 8;
PREPARE low_keys AS SELECT k FROM t WHERE k < 4;
CREATE TABLE executed AS EXECUTE low_keys;
CALL move_rows();
SELECT (SELECT sum(k) FROM selected), (SELECT sum(k) FROM executed);

CREATE TEMP TABLE temporary_table (k int PRIMARY KEY);
CREATE TEMP TABLE emptied (k int PRIMARY KEY) ON COMMIT DELETE ROWS;
BEGIN;
INSERT INTO temporary_table SELECT generate_series(1, 5000);
INSERT INTO emptied SELECT generate_series(1, 5000);
UPDATE temporary_table SET k = -k WHERE k < 10;
SELECT count(*) FROM emptied;
COMMIT;
INSERT INTO emptied VALUES (1);
VACUUM temporary_table;
SELECT (SELECT sum(k) FROM temporary_table), (SELECT count(*) FROM emptied);
DISCARD TEMP;
