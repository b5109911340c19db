-- Two synthetic schemas: a star with numeric money, and a wide event log with long strings and
-- keys of high cardinality. The same arguments give the same rows.

-- Returns a pseudorandom integer from 0 to choices - 1, determined by row_number and stream.
CREATE FUNCTION hash_to_range(row_number bigint, stream bigint, choices bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (hashint8extended(row_number, stream) & 9223372036854775807) % choices;

-- Like hash_to_range(), but low numbers are more frequent.
CREATE FUNCTION hash_to_skewed_range(row_number bigint, stream bigint, choices bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN floor((hash_to_range(row_number, stream, 1000000007) / 1000000007::float8) ^ 3 * choices);

CREATE TABLE days AS
SELECT day::date, extract(year FROM day)::int AS year, extract(month FROM day)::int AS month,
       extract(isodow FROM day) > 5 AS is_weekend
FROM generate_series(timestamp '2019-01-01', '2023-12-31', '1 day') AS day;

CREATE TABLE stores AS
SELECT i AS store_id, 'Store ' || i AS store, (ARRAY['north', 'south', 'east', 'west', 'centre'])[1 + i % 5] AS region
FROM generate_series(0, 399) AS i;

CREATE TABLE products AS
SELECT i AS product_id, 'Product ' || md5(i::text) AS product, 'Category ' || hash_to_range(i, 1, 25) AS category,
       'Brand ' || hash_to_range(i, 2, 900) AS brand, ((50 + hash_to_range(i, 3, 9000)) / 100.0)::numeric(10, 2) AS unit_cost
FROM generate_series(0, 19999) AS i;

CREATE TABLE customers AS
SELECT i AS customer_id, 'Customer ' || i AS customer, 'Country ' || hash_to_skewed_range(i, 1, 40) AS country,
       (ARRAY['retail', 'business', 'public', 'partner'])[1 + hash_to_range(i, 2, 4)] AS segment
FROM generate_series(0, 199999) AS i;

ALTER TABLE days ADD PRIMARY KEY (day);
ALTER TABLE stores ADD PRIMARY KEY (store_id);
ALTER TABLE products ADD PRIMARY KEY (product_id);
ALTER TABLE customers ADD PRIMARY KEY (customer_id);
ANALYZE days, stores, products, customers;

CREATE FUNCTION make_sales(row_count bigint)
RETURNS TABLE (order_id bigint, sold_on date, shipped_on date, customer_id int, product_id int,
               store_id int, quantity int, price numeric(12, 2), discount numeric(4, 2),
               tax numeric(4, 2), status char(1), channel text)
LANGUAGE sql IMMUTABLE
AS $$
SELECT i / 4, date '2019-01-01' + (i * 1825 / row_count)::int,
       date '2019-01-01' + (i * 1825 / row_count + hash_to_range(i, 1, 30))::int,
       hash_to_range(i / 4, 2, 200000)::int, hash_to_skewed_range(i, 3, 20000)::int, hash_to_range(i / 4, 4, 400)::int,
       1 + hash_to_range(i, 5, 50)::int, (100 + hash_to_range(i, 6, 99900)) * 0.01, hash_to_range(i, 7, 11) * 0.01,
       hash_to_range(i, 8, 9) * 0.01, (ARRAY['D', 'D', 'D', 'O', 'R'])[1 + hash_to_range(i, 9, 5)],
       (ARRAY['web', 'shop', 'phone', 'app'])[1 + hash_to_skewed_range(i / 4, 10, 4)]
FROM (SELECT generate_series(1, row_count)) AS series(i)
$$;

CREATE FUNCTION make_events(row_count bigint)
RETURNS TABLE (event_id bigint, at timestamptz, user_id bigint, session uuid, kind text, url text,
               referrer text, agent text, country text, city text, status smallint, latency_ms float8,
               bytes int, is_bot boolean, phrase text, message text)
LANGUAGE sql IMMUTABLE
AS $$
SELECT i, timestamptz '2024-01-01 00:00+00' + (i * 7776000 / row_count + hash_to_range(i, 1, 60)) * interval '1 second',
       hashint8extended(hash_to_skewed_range(i / 8, 2, row_count / 5), 0), md5((i / 8)::text)::uuid,
       (ARRAY['view', 'click', 'scroll', 'search', 'cart', 'purchase'])[1 + hash_to_skewed_range(i, 3, 6)],
       'https://shop.example/' || (ARRAY['catalog', 'blog', 'help', 'checkout'])[1 + page % 4] || '/' || md5(page::text),
       CASE WHEN hash_to_range(i, 5, 3) = 0 THEN 'https://site' || hash_to_skewed_range(i, 6, 5000) || '.example/link/' || hash_to_range(i, 7, 1000) END,
       'Mozilla/5.0 (' || (ARRAY['Windows NT 10.0', 'Macintosh', 'Linux; Android 14', 'iPhone'])[1 + hash_to_range(i / 8, 8, 4)]
           || ') AppleWebKit/537.36 (KHTML, like Gecko) Version/' || hash_to_skewed_range(i / 8, 9, 60),
       'C' || hash_to_skewed_range(i / 8, 10, 150), 'City ' || hash_to_skewed_range(i / 8, 11, 20000),
       (ARRAY[200, 200, 200, 304, 302, 404, 500])[1 + hash_to_skewed_range(i, 12, 7)]::smallint,
       hash_to_skewed_range(i, 13, 3000000) / 1000::float8, hash_to_skewed_range(i, 14, 2000000)::int, hash_to_range(i / 8, 15, 20) = 0,
       CASE WHEN hash_to_range(i, 16, 8) = 0 THEN 'buy ' || left(md5(hash_to_skewed_range(i, 17, row_count / 20)::text), 12) ELSE '' END,
       'request ' || md5(i::text) || CASE WHEN hash_to_range(i, 18, 500) = 0 THEN ' failed: upstream timeout' ELSE ' served' END
           || ' by worker ' || hash_to_range(i, 19, 64) || ' after the usual checks of session, quota and region'
FROM (SELECT i, hash_to_skewed_range(i, 4, row_count / 10) FROM (SELECT generate_series(1, row_count)) AS series(i) OFFSET 0) AS pages(i, page)
$$;
