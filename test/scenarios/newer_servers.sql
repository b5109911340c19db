-- Statements that only later server versions have.
SELECT current_setting('server_version_num')::int >= 170000 AS has_17,
       current_setting('server_version_num')::int >= 180000 AS has_18,
       current_setting('server_version_num')::int >= 190000 AS has_19 \gset
CREATE TABLE t (k int PRIMARY KEY, v int, twice int GENERATED ALWAYS AS (v * 2) STORED);
INSERT INTO t SELECT g, g FROM generate_series(1, 10) g;
CALL move_rows();

\if :has_17
WITH merged AS (
    MERGE INTO t USING generate_series(3, 12) g ON k = g
    WHEN MATCHED AND k < 6 THEN UPDATE SET v = -v
    WHEN NOT MATCHED BY SOURCE THEN DELETE
    WHEN NOT MATCHED THEN INSERT VALUES (g, 0)
    RETURNING merge_action(), t.*)
SELECT * FROM merged ORDER BY k;
COPY t (k, v) FROM stdin WITH (ON_ERROR ignore);
20	not a number
21	1
\.
CALL move_rows();
ALTER TABLE t ALTER twice SET EXPRESSION AS (v + v + 1);
\endif

\if :has_18
ALTER TABLE t ADD thrice int GENERATED ALWAYS AS (v * 3) VIRTUAL;
CALL move_rows();
UPDATE t SET v = v + 1 WHERE k = 7 RETURNING old.*, new.*, old.ctid <> new.ctid AS moved;
DELETE FROM t WHERE k = 8 RETURNING old.*, new.*;
INSERT INTO t VALUES (9, 0), (30, 0) ON CONFLICT (k) DO UPDATE SET v = 90 RETURNING old.v, new.thrice;
SELECT sum(thrice) FROM t WHERE thrice > 0;

CREATE TABLE lease (room int4range, during int4range, PRIMARY KEY (room, during WITHOUT OVERLAPS));
INSERT INTO lease VALUES ('[1,1]', '[1,5)'), ('[1,1]', '[5,9)');
CALL move_rows();
INSERT INTO lease VALUES ('[1,1]', '[4,6)'), ('[2,2]', '[4,6)') ON CONFLICT DO NOTHING RETURNING *;
\endif

\if :has_19
INSERT INTO t VALUES (7, 0), (40, 4) ON CONFLICT (k) DO SELECT RETURNING old.v, new.*;
INSERT INTO t VALUES (41, 1), (41, 2), (9, 0), (9, 1) ON CONFLICT (k) DO SELECT RETURNING *;
CALL move_rows();
INSERT INTO t VALUES (7, 0), (9, 0), (42, 0) ON CONFLICT (k) DO SELECT FOR UPDATE WHERE t.v > 50 RETURNING *;
BEGIN ISOLATION LEVEL REPEATABLE READ;
INSERT INTO t VALUES (43, 3);
INSERT INTO t VALUES (43, 0), (44, 0), (44, 1) ON CONFLICT (k) DO SELECT RETURNING *;
INSERT INTO t VALUES (43, 0), (40, 0) ON CONFLICT (k) DO SELECT FOR KEY SHARE RETURNING *;
UPDATE t SET v = v + 1 WHERE k IN (40, 43);
COMMIT;
DO $$
DECLARE
    key int;
BEGIN
    INSERT INTO t VALUES (45, 0), (45, 1) ON CONFLICT (k) DO SELECT FOR SHARE RETURNING k INTO key;
EXCEPTION WHEN cardinality_violation THEN
    RAISE WARNING '%', SQLERRM;
END $$;

COPY t (k, v) FROM stdin WITH (ON_ERROR set_null, HEADER 2);
first header
second header
50	not a number
51	1
\.
CALL move_rows();
SELECT k, lag(v) IGNORE NULLS OVER (ORDER BY k), last_value(v) IGNORE NULLS OVER (PARTITION BY k / 2 ORDER BY k),
       count(k) OVER (PARTITION BY k / 10)
FROM t ORDER BY k;
SELECT DISTINCT k / 50, first_value(v) IGNORE NULLS OVER (PARTITION BY k / 50) FROM t WHERE k >= 50;
SELECT count(k), count(v), count(1), regr_slope(v, k)::float4, corr(1, k) FROM t;

CREATE TABLE wide (k int, id oid8) PARTITION BY RANGE (k);
CREATE TABLE wide_low PARTITION OF wide FOR VALUES FROM (0) TO (3);
CREATE TABLE wide_high (id oid8, k int);
ALTER TABLE wide ATTACH PARTITION wide_high DEFAULT;
INSERT INTO wide VALUES (1, '1'), (2, '18446744073709551615'), (3, '9223372036854775808'), (4, NULL), (5, '7');
CALL move_rows();
SELECT min(id), max(id), count(*) FILTER (WHERE id > '8') FROM wide;
SELECT k FROM wide WHERE id > '9223372036854775807' ORDER BY id DESC LIMIT 1;
COPY wide TO stdout;
COPY wide_high TO stdout WITH (FORMAT json);

-- Foreign keys are checked without the executor, also against rows of the same statement.
CREATE TABLE tree (k int PRIMARY KEY, parent int REFERENCES tree);
INSERT INTO tree SELECT g, 5001 - g FROM generate_series(1, 5000) g;
CALL move_rows();
WITH added AS (INSERT INTO tree VALUES (-1, -2)) INSERT INTO tree VALUES (-2, 1);
BEGIN;
INSERT INTO tree VALUES (-3, 7), (-4, -3);
UPDATE tree SET parent = NULL WHERE k IN (7, -3);
COMMIT;
SELECT count(*), sum(parent) FROM tree;
\endif

SELECT * FROM t ORDER BY k;
