-- Every kind of type, with its extremes and NULLs.
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE t (
    k int, c_bool bool, c_char "char", c_int2 int2, c_int4 int4, c_int8 int8, c_oid oid,
    c_float4 float4, c_float8 float8, c_numeric numeric, c_fixed numeric(12, 2), c_money money,
    c_text text, c_varchar varchar(20), c_bpchar char(7), c_name name, c_bytea bytea,
    c_date date, c_time time, c_timetz timetz, c_timestamp timestamp, c_timestamptz timestamptz,
    c_interval interval, c_uuid uuid, c_json json, c_jsonb jsonb, c_jsonpath jsonpath,
    c_inet inet, c_cidr cidr, c_mac macaddr, c_mac8 macaddr8, c_bit bit(5), c_varbit varbit,
    c_point point, c_line line, c_lseg lseg, c_box box, c_path path, c_polygon polygon,
    c_circle circle, c_tsvector tsvector, c_tsquery tsquery, c_range int4range,
    c_multirange nummultirange, c_ints int[], c_texts text[], c_enum mood, c_pair pair,
    c_pairs pair[], c_domain positive, c_tid tid, c_xid xid, c_xid8 xid8, c_lsn pg_lsn,
    c_regclass regclass, c_snapshot pg_snapshot, c_vector int2vector);
INSERT INTO t
SELECT g, g % 3 = 0, chr(65 + g % 26), g - 150, g * 7000000 - 1050000000, g * 30000000000000000, g,
       g / 7.0, g / 100.0, g / 7.0, g * 1.25, g * 1.5,
       repeat(md5(g::text), g % 9), 'v' || g % 5, 'c' || g % 11, 'n' || g, sha256(g::text::bytea),
       date '2000-01-01' + (g - 150) * 100, time '00:00' + g * interval '61.5 s',
       timetz '00:00+03' + g * interval '1 min', timestamp '1999-12-01' + g * interval '25 hours',
       timestamptz '2024-03-01 00:00+00' + g * interval '1 day', make_interval(0, g, 0, -g, g),
       md5(g::text)::uuid, json_build_object('g', g), jsonb_build_array(g, 'x'), '$.a[*]',
       inet '10.0.0.0' + g, '10.1/16', '08:00:2b:01:02:03', '08:00:2b:01:02:03:04:05', g::bit(5),
       g::bit(11), point(g, -g), '{1,2,3}', lseg(point(0, 0), point(g, g)),
       box(point(0, 0), point(g, 1)), '[(0,0),(1,1),(2,0)]', '((0,0),(1,1),(2,0))',
       circle(point(g, 0), g), to_tsvector('simple', 'a b w' || g), 'a & !b', int4range(g, 2 * g),
       nummultirange(numrange(g, g + 1), numrange(-5, -4)), ARRAY[[g, NULL], [1, 2]],
       ARRAY['a', NULL, g::text], (enum_range(NULL::mood))[1 + g % 3], (g, 'p')::pair,
       ARRAY[(g, NULL)::pair], g, format('(%s,1)', g)::tid, g::text::xid, g::text::xid8,
       pg_lsn '1/0' + g, 'pg_class', '10:20:10,14', '1 2 3'
FROM generate_series(1, 300) g;
INSERT INTO t (k) SELECT generate_series(301, 310);
INSERT INTO t (k, c_int2, c_int4, c_int8, c_oid, c_float4, c_float8, c_numeric, c_text, c_bytea,
               c_date, c_timestamp, c_char, c_ints, c_range)
VALUES (401, -32768, -2147483648, -9223372036854775808, 0, '-Infinity', '-Infinity', '-Infinity',
        '', '', '-infinity', '-infinity', '', '{}', 'empty'),
       (402, 32767, 2147483647, 9223372036854775807, 4294967295, 'Infinity', 'Infinity', 'Infinity',
        E'é\n\t\\', '\x00ff00', 'infinity', 'infinity', '\377', '[-3:-2]={1,2}', '(,)'),
       (403, 0, 0, 0, 2147483648, 'NaN', 'NaN', 'NaN', ' ', '\x00', '4713-01-01 BC',
        '294276-12-31 23:59:59.999999', 'a', '{NULL}', '[0,1)'),
       (404, -1, -1, -1, 1, '-0', '-0', '0.000', 'x ', '\x', '5874897-12-31', 'epoch', 'b', NULL, NULL),
       (405, 1, 1, 1, 1, 1e-45, 5e-324, 1e-200, 'x', NULL, NULL, NULL, NULL, NULL, NULL),
       (406, 1, 1, 1, 1, 3.4e38, 1.7e308, 1e200, 'x', NULL, NULL, NULL, NULL, NULL, NULL);
CALL move_rows();
SELECT * FROM t ORDER BY k;
SELECT k FROM t WHERE c_float8 > 1e300 OR c_oid > 2147483647 OR c_numeric < 0 ORDER BY k;
SELECT count(*) FROM t WHERE c_bpchar = 'c3   ' AND c_enum > 'sad';
CREATE UNIQUE INDEX ON t (k);
SET enable_seqscan = off;
SELECT * FROM t WHERE k IN (1, 299, 305, 402, 404) ORDER BY k;
RESET enable_seqscan;
UPDATE t SET k = -k WHERE k % 2 = 0;
CALL move_rows();
SELECT md5(string_agg(t::text, ',' ORDER BY k)) FROM t;

-- Numerics keep their display scale, and columns may be all null.
CREATE TABLE scales (k int, n numeric, never int);
INSERT INTO scales SELECT g, round(g / 4.0, g % 4) FROM generate_series(-20, 20) g;
CALL move_rows();
SELECT * FROM scales ORDER BY k;
SELECT sum(n), min(never), count(never) FROM scales;
