-- One query a line, and indented lines continue it. Over the table ORDERS, each must give the rows that DuckDB itself gives,
-- and in the same order if it ends in an ORDER BY. After `==>` comes DuckDB's spelling, where it has another.

SELECT * FROM source
FROM source WHERE qty > 0
SELECT * EXCLUDE (doc, tags) REPLACE (qty + 1 AS qty) RENAME (n AS m) FROM source
SELECT s.* FROM source AS s WHERE s.paid
SELECT k, place.* FROM source
SELECT K, qty + 1 AS more, more * 2 AS twice FROM source WHERE twice > 4
SELECT 1 AS one, 'a' AS letter FROM source
SELECT 1 AS one, NULL AS nothing
SELECT k FROM source WHERE false
SELECT k FROM source WHERE NULL

-- Order and limits
SELECT k, qty FROM source ORDER BY qty DESC, k
SELECT k FROM source ORDER BY shop NULLS FIRST, -k LIMIT 3 OFFSET 1
SELECT shop, -k AS k FROM source ORDER BY 1 DESC, k
SELECT shop, qty FROM source ORDER BY ALL DESC
SELECT k FROM source ORDER BY k FETCH FIRST 2 ROWS ONLY
SELECT k FROM (SELECT * FROM source ORDER BY amount DESC LIMIT 3) WHERE paid
SELECT k FROM source LIMIT 0

-- DISTINCT
SELECT DISTINCT shop, paid FROM source
SELECT DISTINCT qty % 2 AS odd FROM source ORDER BY qty % 2
SELECT DISTINCT place, 1 AS one FROM source
SELECT DISTINCT ON (shop) shop, k FROM source ORDER BY shop, amount DESC
SELECT DISTINCT count(*) AS c FROM source GROUP BY shop

-- Aggregates
SELECT count(*) a, count(qty) b, count(DISTINCT qty) c, sum(qty) d, sum(price) e, sum(amount) f, avg(qty) g,
    avg(price) h, avg(amount) i, min(name) j, max(ts) l, bool_and(paid) m, bool_or(paid) o, count_if(paid) p,
    sum(DISTINCT qty) q, avg(DISTINCT amount) r, min(paid) s, count(1) t, sum(1) u FROM source
SELECT count(*) a, sum(qty) b, sum(amount) c, avg(price) d, min(d) e, list(k) f, string_agg(name) g,
    median(qty) h, first(k) i FROM source WHERE k > 100
SELECT shop, median(qty) a, quantile_cont(amount, 0.25) b, stddev(amount) c, var_pop(qty) d, variance(qty) e,
    stddev_pop(price) f, quantile_disc(qty, 0.5) g, percentile_cont(0.9) WITHIN GROUP (ORDER BY qty) h,
    percentile_disc(0.3) WITHIN GROUP (ORDER BY price) i FROM source GROUP BY shop
SELECT shop, string_agg(name, '|' ORDER BY k DESC) a, list(qty ORDER BY k) b, first(name ORDER BY amount) c,
    last(qty ORDER BY k) d, arg_max(name, amount) e, min_by(k, d) f, string_agg(DISTINCT qty::TEXT, ',' ORDER BY qty::TEXT) g,
    list(DISTINCT qty ORDER BY qty DESC) h, any_value(paid ORDER BY k) i FROM source GROUP BY shop
SELECT shop, sum(qty) FILTER (WHERE paid) a, count(*) FILTER (qty > 3) b, avg(amount) FILTER (WHERE k > 1) c,
    list(k ORDER BY k) FILTER (WHERE paid) d FROM source GROUP BY 1
SELECT shop, arg_max(shop, 'same') a, min_by(shop, 0.5) b FROM source GROUP BY shop
SELECT count(DISTINCT (shop, paid)) a, count(DISTINCT place) b, count(DISTINCT tags) c FROM source
SELECT count(DISTINCT shop, paid) a FROM source
    ==> SELECT count(DISTINCT (shop, paid)) a FROM source WHERE shop IS NOT NULL AND paid IS NOT NULL
SELECT collect_list(qty) a, collect_set(qty) b, approx_count_distinct(qty) c FROM source
    ==> SELECT [10, -7, 3, 0, 3, 250] a, [-7, 0, 3, 10, 250] b, 5 c
SELECT upper(shop) AS s, year(d) AS y, count(*) AS c FROM source GROUP BY s, year(d)
SELECT upper(shop) AS shop, sum(qty) AS qty FROM source GROUP BY shop HAVING sum(qty) > 0 ORDER BY qty
SELECT shop, sum(qty) AS total FROM source GROUP BY ALL HAVING total > 0 AND count(*) > 1
SELECT shop AS s, 'x' AS tag, max(k) - min(k) AS spread FROM source GROUP BY ALL ORDER BY count(*) DESC, s
SELECT qty + n AS total, (qty + n) * 2 AS twice FROM source GROUP BY qty + n
SELECT qty * 2 AS qty, count(*) AS c FROM source GROUP BY qty HAVING qty > 3
SELECT shop FROM source GROUP BY shop
SELECT place.city, count(*) AS c FROM source GROUP BY place.city
SELECT 1 AS one FROM source HAVING count(*) > 1
SELECT 'x' AS tag, count(*) AS c FROM source WHERE k > 100 GROUP BY tag
SELECT shop, paid, sum(qty) AS q, grouping(shop, paid) AS g FROM source GROUP BY ROLLUP (shop, paid)
SELECT shop, paid, count(shop) AS c FROM source GROUP BY CUBE (shop, paid) HAVING count(*) > 1
SELECT shop, n, max(k) AS m FROM source GROUP BY GROUPING SETS ((shop), (n, shop), ())
SELECT corr(qty, amount) AS a, corr(epoch(ts), k) FILTER (WHERE k > 1) AS b, mode(qty) AS c, mode(shop) AS d,
    mode() WITHIN GROUP (ORDER BY n) FILTER (WHERE k < 5) AS e FROM source
SELECT shop, corr(qty, k) AS a, mode(paid) FILTER (WHERE k <> 3) AS b FROM source WHERE shop > 'f' GROUP BY ROLLUP (shop)
    HAVING corr(qty, k) < 2 AND shop IS NOT NULL
SELECT k, mode(qty) OVER () AS a, corr(k, qty) OVER (ORDER BY k ROWS BETWEEN 2 PRECEDING AND 2 FOLLOWING) AS b FROM source

-- Windows
SELECT k, row_number() OVER (PARTITION BY shop ORDER BY k DESC) a, rank() OVER (ORDER BY qty) b,
    dense_rank() OVER (ORDER BY qty DESC) c, percent_rank() OVER (ORDER BY qty) d, cume_dist() OVER (ORDER BY qty) e,
    ntile(3) OVER (ORDER BY k) f, rank() OVER () g, row_number() OVER () h FROM source
SELECT k, lag(qty) OVER w a, lead(name, 2, 'none') OVER w b, first_value(qty) OVER w c, last_value(qty) OVER w d,
    nth_value(qty, 2) OVER w e, lag(qty, -1) OVER w f, lag(qty, 1, n) OVER w g
    FROM source WINDOW w AS (PARTITION BY shop ORDER BY k)
SELECT k, last_value(qty IGNORE NULLS) OVER (ORDER BY k) a, lag(paid IGNORE NULLS) OVER (ORDER BY k) b,
    first_value(paid IGNORE NULLS) OVER (ORDER BY k DESC) c, lead(qty RESPECT NULLS) OVER (ORDER BY k) d FROM source
SELECT k, sum(qty) OVER () a, sum(qty) OVER (ORDER BY n) b, avg(amount) OVER (PARTITION BY shop) c,
    count(*) OVER (PARTITION BY qty) d, max(d) OVER (ORDER BY k ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) e,
    sum(price) OVER (ORDER BY k ROWS UNBOUNDED PRECEDING) f, sum(amount) OVER (ORDER BY k ROWS 2 PRECEDING) g,
    count(*) OVER (ORDER BY qty RANGE BETWEEN 3 PRECEDING AND CURRENT ROW) h FROM source
SELECT k, count(*) OVER (ORDER BY d RANGE BETWEEN INTERVAL 30 DAY PRECEDING AND CURRENT ROW) a,
    sum(qty) OVER (ORDER BY ts DESC RANGE BETWEEN INTERVAL 2 DAY PRECEDING AND INTERVAL 1 HOUR FOLLOWING) b FROM source
SELECT k, count(DISTINCT qty) OVER (PARTITION BY shop) a, sum(qty) FILTER (WHERE paid) OVER (ORDER BY k) b,
    list(k) OVER (ORDER BY k) c, string_agg(shop, '') OVER (ORDER BY k) d, median(qty) OVER (PARTITION BY shop) e,
    stddev(qty) OVER () f, bool_or(paid) OVER (PARTITION BY shop) g FROM source
SELECT k, len(list(k) OVER (ORDER BY n)) a, last_value(n) OVER (ORDER BY n) b FROM source
SELECT shop, sum(qty) a, sum(sum(qty)) OVER () b, rank() OVER (ORDER BY count(*) DESC) c,
    lag(shop) OVER (ORDER BY shop) d, sum(amount) / sum(sum(amount)) OVER () e FROM source GROUP BY shop
SELECT shop, k FROM source QUALIFY row_number() OVER (PARTITION BY shop ORDER BY amount DESC) = 1
SELECT k, rank() OVER (ORDER BY qty) AS r, count(*) OVER () AS c FROM source WHERE k > 1 QUALIFY r <= 2
SELECT shop, count(*) AS c FROM source GROUP BY shop QUALIFY row_number() OVER (ORDER BY c DESC, shop) <= 2
SELECT k FROM source ORDER BY sum(qty) OVER (PARTITION BY shop), k

-- WITH and set operations
WITH a AS (SELECT shop, sum(qty) AS q FROM source GROUP BY shop), b(s, t) AS (SELECT * FROM a WHERE q > 0)
    SELECT * FROM b JOIN a ON a.shop = b.s
WITH source AS (SELECT k + 1 AS k FROM source) SELECT * FROM (WITH c AS (FROM source) SELECT max(k) AS m FROM c)
SELECT qty FROM source UNION SELECT n FROM source ORDER BY 1
SELECT k, price FROM source UNION ALL SELECT n, 1.005 FROM source
SELECT k, shop FROM source UNION ALL BY NAME SELECT qty, k FROM source
SELECT qty AS v FROM source UNION ALL SELECT shop FROM source
SELECT qty FROM source INTERSECT SELECT n FROM source
SELECT qty FROM source EXCEPT SELECT n FROM source
SELECT qty FROM source EXCEPT ALL SELECT n FROM source
SELECT n FROM source INTERSECT ALL SELECT k % 3 FROM source
SELECT k FROM source UNION SELECT qty FROM source INTERSECT SELECT n FROM source
(SELECT k FROM source ORDER BY k LIMIT 2) UNION ALL (SELECT k FROM source ORDER BY k DESC LIMIT 1) ORDER BY k DESC LIMIT 2

-- Joins
SELECT a.k, b.k AS other FROM source a JOIN source b ON a.shop = b.shop AND a.k < b.k
SELECT a.k, b.k AS other FROM source a LEFT JOIN source b ON a.qty = b.n
SELECT a.k, b.k AS other FROM source a RIGHT OUTER JOIN source b ON a.qty = b.n
SELECT * FROM (SELECT k, shop FROM source WHERE k < 4) a FULL JOIN (SELECT k, qty FROM source WHERE k > 2) b USING (k)
SELECT * FROM (SELECT k, shop FROM source) a NATURAL JOIN (SELECT qty, k FROM source) b
SELECT a.k, b.k AS other FROM source a, source b WHERE a.k + 5 < b.k
SELECT k, m FROM source CROSS JOIN (SELECT max(qty) AS m FROM source)
SELECT k FROM source a SEMI JOIN source b ON a.qty = b.n
SELECT k FROM source a ANTI JOIN source b ON a.qty = b.n
SELECT k, region FROM source LEFT JOIN (VALUES ('north', 1), ('east', 2.5)) AS v(shop, region) USING (shop)
SELECT a.k, c.k AS third FROM source a JOIN source b USING (shop) JOIN source c USING (shop) WHERE b.k = 1
SELECT a.k, b.k AS other FROM source a ASOF JOIN source b ON a.shop = b.shop AND a.ts > b.ts
SELECT a.k, b.k AS other FROM source a ASOF LEFT JOIN source b ON b.d > a.d
SELECT k, shop, n FROM (SELECT k, shop, d FROM source) a ASOF LEFT JOIN (SELECT shop, d - 1 AS d, n FROM source) b USING (shop, d)
WITH days AS (SELECT date_trunc('day', ts::TIMESTAMPTZ AT TIME ZONE 'Asia/Tokyo') AS day FROM source)
    SELECT epoch(day AT TIME ZONE 'Asia/Tokyo') AS start FROM days

-- Subqueries
SELECT k, qty - (SELECT avg(qty) FROM source) AS apart FROM source
SELECT k, qty IN (SELECT n FROM source) a, k NOT IN (SELECT n FROM source WHERE n > 0) b FROM source
SELECT k FROM source WHERE qty NOT IN (SELECT n FROM source)
SELECT k FROM source WHERE (shop, qty) IN (SELECT shop, max(qty) FROM source GROUP BY shop)
SELECT k FROM source a WHERE EXISTS (SELECT 1 FROM source b WHERE b.shop = a.shop AND b.k > a.k)
SELECT k FROM source a WHERE NOT EXISTS (SELECT * FROM source WHERE n = a.qty) OR k = 3
SELECT k, (SELECT count(*) FROM source b WHERE b.shop = a.shop) c,
    (SELECT sum(b.qty) FROM source b WHERE b.k <= a.k) running FROM source a
SELECT k, (SELECT b.k FROM source b WHERE b.shop = a.shop ORDER BY amount DESC LIMIT 1) AS top FROM source a
SELECT k FROM source a WHERE qty = (SELECT max(qty) FROM source b WHERE b.shop = a.shop)
SELECT k FROM source a WHERE k IN (SELECT n FROM source b WHERE b.shop = a.shop)
SELECT k, qty > ALL (SELECT n FROM source WHERE n > 0) a, qty < ANY (SELECT n FROM source) b,
    qty = ANY (SELECT n FROM source) c, qty >= ALL (SELECT n FROM source WHERE false) d FROM source
SELECT shop, (SELECT count(*) FROM source b WHERE b.shop = a.shop) AS c FROM source a GROUP BY shop
SELECT shop FROM source GROUP BY shop HAVING sum(qty) > (SELECT avg(qty) FROM source)
SELECT sum(qty - (SELECT min(qty) FROM source)) AS s, count(*) FILTER (k IN (SELECT n FROM source)) AS c FROM source

-- Lists as rows
SELECT k, unnest(tags) AS tag FROM source
SELECT k, upper(unnest(tags)) AS tag, unnest(sizes) + 1 AS size FROM source WHERE k <> 2
SELECT k, explode(split(name, ',')) AS part FROM source ==> SELECT k, unnest(split(name, ',')) AS part FROM source
SELECT shop, unnest(list(k)) AS k FROM source GROUP BY shop
SELECT DISTINCT unnest(tags) AS tag FROM source ORDER BY tag
SELECT tag, count(*) AS c FROM source, unnest(tags) AS t(tag) GROUP BY tag
SELECT k, t.size FROM source LEFT JOIN unnest(sizes) AS t(size) ON true
SELECT k, size, at_ FROM source CROSS JOIN unnest(sizes) WITH ORDINALITY AS t(size, at_)
SELECT k, x FROM source JOIN unnest(sizes) AS t(x) ON x > k
SELECT * FROM unnest([1, 2]) AS t(x)

-- The order of a subquery settles what the query around it leaves open
SELECT k FROM (SELECT k FROM source ORDER BY amount DESC, k) LIMIT 3
SELECT first(k) a, string_agg(name, '|') b FROM (SELECT * FROM source ORDER BY qty DESC, k)

-- An alias for an aggregate, named as the column that it is made from
SELECT shop, sum(qty) AS qty, max(qty) AS most FROM source WHERE qty > 0 GROUP BY shop
