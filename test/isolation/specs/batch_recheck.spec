# Under READ COMMITTED, a row that another transaction changed is rechecked against the conditions
# that the scan evaluated in batches, and is projected again.

setup
{
    CREATE TABLE stock USING ao_column AS SELECT i AS id, 10 AS amount FROM generate_series(1, 20000) i;
    CREATE TABLE orders USING ao_column AS SELECT i AS id, 2 AS amount FROM generate_series(1, 5000) i;
    ANALYZE stock, orders;
}

teardown { DROP TABLE stock, orders; }

session first
step change {
    BEGIN;
    UPDATE stock SET amount = 0 WHERE id = 7;
    UPDATE stock SET amount = 20 WHERE id IN (8, 9);
}
step commit { COMMIT; }

session second
step decrement { UPDATE stock SET amount = amount - 1 WHERE id IN (7, 8) AND amount > 5 RETURNING *; }
step lock { SELECT amount * 2 AS twice, id FROM stock WHERE id IN (7, 8) AND amount > 5 FOR UPDATE; }
step decrement_joined {
    UPDATE stock s SET amount = s.amount - w.amount
    FROM (SELECT id, max(amount) AS amount FROM orders GROUP BY id) w
    WHERE w.id = s.id AND s.id IN (7, 8) AND s.amount > 5 RETURNING s.*;
}
step lock_joined {
    SELECT s.*, w.amount FROM stock s JOIN orders w USING (id) WHERE id IN (7, 8) AND s.amount > 5
    FOR UPDATE OF s;
}
step decrement_sorted {
    WITH updated AS (UPDATE stock s SET amount = s.amount - w.amount FROM orders w
                   WHERE w.id = s.id AND s.amount > 5 RETURNING s.*)
    SELECT count(*), array_agg(updated) FILTER (WHERE amount <> 8) FROM updated;
}

permutation change decrement commit
permutation change lock commit
permutation change decrement_joined commit
permutation change lock_joined commit
permutation change decrement_sorted commit
