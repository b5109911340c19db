-- Triggers of every kind, foreign keys in both directions, and row security.
CREATE TABLE t (k int PRIMARY KEY, v text);
CREATE TABLE log (entry text) USING heap;
INSERT INTO t SELECT g, 'v' || g FROM generate_series(1, 10) g;
CALL move_rows();
CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO log VALUES (concat_ws(' ', TG_NAME, TG_OP, OLD, NEW));
    IF NEW.v = 'skip' THEN RETURN NULL; END IF;
    IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
    NEW.v := NEW.v || '+';
    RETURN NEW;
END $$;
CREATE FUNCTION log_count() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO log SELECT concat_ws(' ', TG_NAME, TG_OP, count(*)) FROM t;
    RETURN NULL;
END $$;
CREATE FUNCTION log_tables() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO log SELECT concat_ws(' ', TG_NAME, o, n) FROM old_rows o JOIN new_rows n USING (k);
    RETURN NULL;
END $$;
CREATE TRIGGER before_row BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION log_row();
CREATE TRIGGER after_row AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION log_row();
CREATE TRIGGER when_changed AFTER UPDATE OF v ON t FOR EACH ROW WHEN (OLD.k = 2) EXECUTE FUNCTION log_row();
CREATE TRIGGER counting BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.k > 100) EXECUTE FUNCTION log_count();
CREATE TRIGGER before_all BEFORE INSERT OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION log_count();
CREATE TRIGGER after_all AFTER INSERT OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION log_count();
CREATE TRIGGER transition AFTER UPDATE ON t REFERENCING OLD TABLE old_rows NEW TABLE new_rows EXECUTE FUNCTION log_tables();
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE OR DELETE ON t DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION log_row();
INSERT INTO t VALUES (11, 'a'), (12, 'skip'), (13, 'b'), (101, 'c');
COPY t FROM stdin;
14	copied
15	too
\.
UPDATE t SET v = 'u' WHERE k <= 3;
BEGIN;
INSERT INTO t VALUES (16, 'brief');
UPDATE t SET v = 'again' WHERE k IN (4, 16);
DELETE FROM t WHERE k IN (4, 5, 16);
COMMIT;
INSERT INTO t VALUES (6, 'x'), (17, 'y') ON CONFLICT (k) DO UPDATE SET v = excluded.v;
SELECT * FROM t ORDER BY k;
TRUNCATE t;
SELECT entry FROM log ORDER BY entry;

-- A trigger that changes the row that its statement is about to change.
CREATE TABLE self_modifying AS SELECT 1 AS k, 0 AS v;
CALL move_rows();
CREATE FUNCTION increment_v() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN UPDATE self_modifying SET v = v + 1; RETURN OLD; END $$;
CREATE TRIGGER increment_v BEFORE DELETE ON self_modifying FOR EACH ROW EXECUTE FUNCTION increment_v();
DELETE FROM self_modifying; -- fails

CREATE TABLE parent (k int PRIMARY KEY, v int);
CREATE TABLE heap_parent (k int PRIMARY KEY) USING heap;
CREATE TABLE child (k int REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE,
                    h int REFERENCES heap_parent ON DELETE SET NULL);
CREATE TABLE heap_child (k int REFERENCES parent DEFERRABLE) USING heap;
INSERT INTO parent SELECT generate_series(1, 20);
INSERT INTO heap_parent SELECT generate_series(1, 3);
INSERT INTO child SELECT 1 + g % 10, 1 + g % 3 FROM generate_series(1, 60) g;
INSERT INTO heap_child VALUES (15);
CALL move_rows();
INSERT INTO child VALUES (99, 1); -- fails
INSERT INTO child VALUES (1, 99); -- fails
INSERT INTO heap_child VALUES (99); -- fails
DELETE FROM parent WHERE k = 15; -- fails
UPDATE parent SET v = 1;
UPDATE parent SET k = 101 WHERE k = 1;
DELETE FROM parent WHERE k = 2;
DELETE FROM heap_parent WHERE k = 3;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
DELETE FROM parent WHERE k = 15;
INSERT INTO parent VALUES (15);
COMMIT;
SELECT k, h, count(*) FROM child GROUP BY k, h ORDER BY k, h;
ALTER TABLE child ADD FOREIGN KEY (h) REFERENCES parent NOT VALID;

-- A row that this transaction inserted must be checked again when it is updated.
CREATE TABLE tree (k int PRIMARY KEY, parent_k int REFERENCES tree DEFERRABLE INITIALLY DEFERRED, v int);
INSERT INTO tree SELECT g, nullif(g / 2, 0) FROM generate_series(1, 50) g;
CALL move_rows();
BEGIN;
INSERT INTO tree VALUES (51, 99);
UPDATE tree SET v = 1 WHERE k = 51;
COMMIT; -- fails

CREATE TABLE secret AS SELECT g AS k, g % 2 = 0 AS open FROM generate_series(1, 100) g;
CALL move_rows();
ALTER TABLE secret ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_open ON secret USING (open);
GRANT ALL ON secret TO unprivileged_role;
SET ROLE unprivileged_role;
SELECT count(*), min(k), max(k), sum(k) FROM secret;
SELECT count(*) FROM secret WHERE 1 / (k - 1) = 0;
DELETE FROM secret WHERE k <= 10;
UPDATE secret SET open = false WHERE k = 12; -- fails
RESET ROLE;
SELECT count(*) FROM secret;
