-- Savepoints, cursors, prepared transactions, and the visibility of a transaction's own changes.
CREATE TABLE t (k int PRIMARY KEY, v int);
INSERT INTO t SELECT g, 0 FROM generate_series(1, 100) g;
CREATE VIEW table_state AS SELECT count(*) AS rows, sum(k) AS keys, sum(v) AS vals FROM t;
CALL move_rows();

BEGIN;
INSERT INTO t VALUES (101, 1);
SAVEPOINT a;
INSERT INTO t SELECT g, 1 FROM generate_series(1000, 6000) g;
UPDATE t SET v = v + 1 WHERE k % 2 = 1;
TABLE table_state;
SAVEPOINT b;
DELETE FROM t WHERE k > 50;
TABLE table_state;
ROLLBACK TO b;
TABLE table_state;
ROLLBACK TO a;
TABLE table_state;
INSERT INTO t VALUES (1000, 5);
UPDATE t SET v = 7 WHERE k = 101;
SAVEPOINT c;
INSERT INTO t VALUES (1000, 6); -- fails
ROLLBACK TO c;
TRUNCATE t;
INSERT INTO t VALUES (1, 1);
ROLLBACK TO c;
RELEASE a;
COMMIT;
TABLE table_state;

-- Maintenance within a transaction, with and without a rollback to a savepoint.
BEGIN;
INSERT INTO t VALUES (2000, 1);
DELETE FROM t WHERE k = 1;
CALL move_rows();
UPDATE t SET v = 2 WHERE k IN (2, 2000);
SAVEPOINT a;
DELETE FROM t WHERE k < 50;
CALL move_rows();
ROLLBACK TO a;
TABLE table_state;
ROLLBACK;
TABLE table_state;

DO $$
BEGIN
    FOR i IN 1..200 LOOP
        BEGIN
            INSERT INTO t VALUES (3000 + i % 80, i);
            UPDATE t SET v = v + 1 WHERE k = 5;
            PERFORM 1 / (i % 3);
        EXCEPTION WHEN unique_violation OR division_by_zero THEN
            UPDATE t SET v = v + 1 WHERE k = 6;
        END;
    END LOOP;
END $$;
TABLE table_state;

-- Functions that read and write the table while a statement is loading it.
CREATE TABLE observed_counts (k int, before bigint);
CREATE FUNCTION count_volatile() RETURNS bigint VOLATILE LANGUAGE sql AS 'SELECT count(*) FROM observed_counts';
CREATE FUNCTION count_stable() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM observed_counts';
CREATE FUNCTION try_insert(k int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO observed_counts VALUES (-k, count_volatile());
    RETURN 1 / (k % 2);
EXCEPTION WHEN division_by_zero THEN
    RETURN count_volatile();
END $$;
INSERT INTO observed_counts SELECT g, count_volatile() FROM generate_series(1, 4) g;
INSERT INTO observed_counts SELECT g, count_stable() FROM generate_series(5, 8) g;
INSERT INTO observed_counts SELECT g, try_insert(g) FROM generate_series(9, 14) g;
SELECT * FROM observed_counts ORDER BY k;

CREATE TABLE ordered AS SELECT g AS k, 0 AS v FROM generate_series(1, 20000) g;
CALL move_rows();
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT * FROM ordered;
FETCH 2 FROM c;
DELETE FROM ordered WHERE k BETWEEN 3 AND 10;
INSERT INTO ordered VALUES (0, 0);
FETCH 2 FROM c;
FETCH BACKWARD 5 FROM c;
FETCH LAST FROM c;
FETCH BACKWARD 2 FROM c;
FETCH ABSOLUTE 16385 FROM c;
FETCH BACKWARD 2 FROM c;
MOVE FORWARD ALL IN c;
MOVE BACKWARD ALL IN c;
FETCH c;
DECLARE u CURSOR FOR SELECT * FROM ordered WHERE k BETWEEN 20 AND 21 FOR UPDATE;
FETCH u;
UPDATE ordered SET v = v + 1 WHERE CURRENT OF u;
UPDATE ordered SET v = v + 1 WHERE CURRENT OF u RETURNING *;
FETCH u;
DELETE FROM ordered WHERE CURRENT OF u RETURNING *;
DECLARE p CURSOR FOR SELECT v FROM ordered WHERE k = 30;
FETCH p;
UPDATE ordered SET v = 30 WHERE CURRENT OF p RETURNING *;
DECLARE h CURSOR WITH HOLD FOR SELECT * FROM ordered WHERE k < 32 ORDER BY k;
COMMIT;
DROP TABLE ordered;
FETCH ALL FROM h;
CLOSE h;

BEGIN;
INSERT INTO t SELECT g, 1 FROM generate_series(10000, 15000) g;
DELETE FROM t WHERE k = 10;
PREPARE TRANSACTION 'to_commit';
BEGIN;
UPDATE t SET v = 1000 WHERE k = 11;
PREPARE TRANSACTION 'to_roll_back';
TABLE table_state;
SELECT k FROM t WHERE k BETWEEN 9 AND 12 ORDER BY k FOR UPDATE SKIP LOCKED;
COMMIT PREPARED 'to_commit';
ROLLBACK PREPARED 'to_roll_back';
CALL move_rows();
TABLE table_state;

BEGIN READ ONLY;
TABLE table_state;
SELECT pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;
