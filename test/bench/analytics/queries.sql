-- pricing summary
SELECT status, channel, sum(quantity), sum(price), sum(price * (1 - discount)), sum(price * (1 - discount) * (1 + tax)), avg(quantity), avg(price), avg(discount), count(*) FROM sales WHERE shipped_on <= '2023-09-01' GROUP BY 1, 2 ORDER BY 1, 2;
-- discounts given in a year
SELECT sum(price * discount) FROM sales WHERE shipped_on >= '2021-01-01' AND shipped_on < '2022-01-01' AND discount BETWEEN 0.05 AND 0.07 AND quantity < 24;
-- revenue by month
SELECT date_trunc('month', sold_on), sum(price * quantity) FROM sales GROUP BY 1 ORDER BY 1;
-- revenue by category and year
SELECT category, year, sum(price * quantity) FROM sales JOIN products USING (product_id) JOIN days ON day = sold_on GROUP BY 1, 2;
-- profit by region and brand, four joins
SELECT region, brand, sum((price - unit_cost) * quantity) FROM sales JOIN products USING (product_id) JOIN stores USING (store_id) JOIN customers USING (customer_id) JOIN days ON day = sold_on WHERE category = 'Category 7' AND segment = 'business' AND year >= 2022 GROUP BY 1, 2;
-- weekends of one month
SELECT store, sum(price) FROM sales JOIN days ON day = sold_on JOIN stores USING (store_id) WHERE year = 2020 AND month = 6 AND is_weekend GROUP BY 1;
-- best customers
SELECT customer_id, customer, sum(price * (1 - discount)) FROM sales JOIN customers USING (customer_id) WHERE status = 'R' GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT 20;
-- share of promotions
SELECT 100 * sum(CASE WHEN category LIKE 'Category 1%' THEN price * (1 - discount) ELSE 0 END) / sum(price * (1 - discount)) FROM sales JOIN products USING (product_id);
-- late shipments
SELECT channel, count(*) FILTER (WHERE shipped_on - sold_on > 20), count(*) FILTER (WHERE status IN ('O', 'R')), max(price) FROM sales GROUP BY 1;
-- distinct buyers
SELECT extract(year FROM sold_on), count(DISTINCT customer_id) FROM sales GROUP BY 1;
-- large orders
SELECT order_id, sum(quantity) FROM sales GROUP BY 1 HAVING sum(quantity) > 190;
-- semi and anti join
SELECT count(*), sum(price) FROM sales s WHERE product_id IN (SELECT product_id FROM products WHERE unit_cost > 60) AND NOT EXISTS (SELECT FROM customers c WHERE c.customer_id = s.customer_id AND country = 'Country 0');
-- spread of prices
SELECT store_id, stddev(price), variance(quantity), min(price), max(price) FROM sales GROUP BY 1;
-- sales above their product's average
SELECT count(*) FROM (SELECT price, avg(price) OVER (PARTITION BY product_id) AS usual FROM sales WHERE sold_on >= '2023-01-01') AS s WHERE price > usual;
-- dearest sales
SELECT * FROM sales ORDER BY price DESC, order_id, product_id LIMIT 10;
-- subtotals
SELECT channel, status, sum(price) FROM sales GROUP BY ROLLUP (channel, status);
-- events per hour
SELECT date_trunc('hour', at), count(*), max(latency_ms) FROM events WHERE NOT is_bot GROUP BY 1;
-- distinct users
SELECT count(DISTINCT user_id) FROM events;
-- distinct sessions by country
SELECT country, count(DISTINCT session), sum(bytes) FROM events GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;
-- top pages
SELECT url, count(*) FROM events GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;
-- top users and phrases
SELECT user_id, phrase, count(*) FROM events WHERE phrase <> '' GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10;
-- search in messages
SELECT count(*), min(at) FROM events WHERE message LIKE '%timeout%';
-- referring sites
SELECT split_part(referrer, '/', 3), count(*), avg(length(url)) FROM events WHERE referrer IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;
-- platforms
SELECT CASE WHEN agent ILIKE '%iphone%' OR agent ~ 'Android \d+' THEN 'mobile' ELSE 'desktop' END, kind, count(*) FROM events GROUP BY 1, 2;
-- error rate by city
SELECT city, avg((status >= 400)::int), round(avg(latency_ms)) FROM events WHERE kind IN ('view', 'click') GROUP BY 1 HAVING count(*) > 100;
-- long sessions
SELECT count(*), max(length) FROM (SELECT max(at) - min(at) AS length FROM events GROUP BY session HAVING bool_or(kind = 'purchase')) AS s;
-- one session
SELECT * FROM events WHERE session = md5('1234')::uuid;
-- latest errors
SELECT at, url, message FROM events WHERE status = 500 ORDER BY at DESC, event_id LIMIT 50;
-- slowest requests
SELECT * FROM events ORDER BY latency_ms DESC, event_id LIMIT 10;
-- one week by weekday and hour
SELECT extract(isodow FROM at), extract(hour FROM at), sum(bytes), count(DISTINCT city) FROM events WHERE at >= '2024-02-05' AND at < '2024-02-12' GROUP BY 1, 2;
