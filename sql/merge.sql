-- Merging stripes whose row numbers overlap, with memory for only one decoded block.
SET yezzey.delta_threshold = 1000;
SET yezzey.block_cache_size = '64kB';

CREATE FUNCTION check_merge(access_method text, OUT stripe_count_before bigint,
                            OUT stripe_count_after bigint, OUT changed_row_count bigint)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE merged (id int, dropped int, payload text) USING %I',
                   access_method);
    -- Compaction flushes the small inserts to one stripe, which spans the stripes of the large ones.
    FOR i IN 1..40 LOOP
        INSERT INTO merged SELECT n, n, md5(i || ':' || n)
        FROM generate_series(1, CASE i % 2 WHEN 0 THEN 2000 ELSE 500 END) AS n;
    END LOOP;
    ALTER TABLE merged DROP COLUMN dropped, ADD COLUMN added text DEFAULT 'missing value';
    CREATE TABLE reference USING heap AS SELECT ctid AS tid, * FROM merged;

    SELECT stripes INTO stripe_count_before FROM yezzey.tables WHERE reloid = to_regclass('merged');
    PERFORM yezzey_compact(to_regclass('merged'));
    SELECT stripes INTO stripe_count_after FROM yezzey.tables WHERE reloid = to_regclass('merged');
    SELECT count(*) INTO changed_row_count
    FROM merged FULL JOIN reference ON merged.ctid = reference.tid
    WHERE (merged.id, merged.payload, merged.added)
          IS DISTINCT FROM (reference.id, reference.payload, reference.added);
    DROP TABLE merged, reference;
END $$;

SELECT * FROM check_merge('ao_column');
SELECT * FROM check_merge('ao_row');

DROP FUNCTION check_merge;
