-- One expression a line, over the table ORDERS. Each must give what DuckDB itself gives.
-- After `==>` comes DuckDB's spelling, where it has another.

-- Comparison and logic
qty = n
qty <> 3
qty != 3 AND n > 0
qty < amount OR paid
price <= amount
price >= 7.45
name > 'a'
NOT paid
qty IS NULL
name IS NOT NULL
qty NOTNULL
paid IS TRUE
paid IS NOT FALSE
paid IS UNKNOWN ==> paid IS NULL
qty IS DISTINCT FROM n
shop IS NOT DISTINCT FROM NULL
qty <=> 3 ==> qty IS NOT DISTINCT FROM 3
qty BETWEEN 0 AND 10
qty NOT BETWEEN n AND 10
d BETWEEN '2024-01-01' AND '2024-02-01'
ts >= '2024-01-31 10:30:00'
d = ts
d < DATE '2024-02-01'
ts < TIMESTAMP '2024-02-01 12:00:00'
qty IN (3, 10)
qty IN (1, 2, 3, 4, 5, 6, NULL)
qty NOT IN (3, n)
amount IN (0.5, 3.5)
price IN (0.05, 19.99, 1, 2, 3)
d IN ('2024-01-31', '2023-01-01')
ts IN ('2023-01-01', '2024-01-31 10:30:00')
shop IN ('north', 'east')
shop NOT IN ('north', '')
shop IN ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'north')
(shop, qty) IN (('north', 3), ('south', 0)) AND k <> 4
(k, 1) = (3, 1)
(k, 1) <> (3, 1)
qty = ANY ([3, 10])
'a' IN tags
tags = ['a', 'b']
place IS NULL

-- Choices
CASE WHEN qty > 5 THEN 'many' WHEN qty > 0 THEN 'few' END
CASE shop WHEN 'north' THEN 1 WHEN 'south' THEN 2.5 ELSE 0 END
CASE WHEN paid THEN tags ELSE ['none'] END
CASE WHEN paid THEN place END
if(paid, qty, n)
iif(paid, price, 0) ==> if(paid, price, 0)
coalesce(qty, n, -1)
coalesce(price, amount, 0)
coalesce(d, '2000-01-01')
coalesce(tags, [])
nvl(shop, 'none') ==> coalesce(shop, 'none')
nvl2(shop, qty, 0) ==> if(shop IS NOT NULL, qty, 0)
nullif(qty, 3)
nullif(name, '')
greatest(qty, n, 4)
least(price, 5)
greatest(d, DATE '2024-01-01')
least(name, shop)
TRY(qty + 1)

-- Numbers
qty + n * 2 - 1
-qty
+qty
qty / n
qty / 10
qty // n
qty % n
qty DIV n ==> qty // n
mod(qty, 4)
pmod(qty, 4) ==> (qty % 4 + 4) % 4
try_divide(qty, n) ==> qty / n
amount * qty
amount % 2
amount / 100
price + 0.005
price - qty
price * price
price * 1.21
price * qty
price / 3
price % 2
price * price * price
-price
qty ** 2
2 ^ n
abs(qty)
abs(price)
abs(amount)
sign(amount)
sign(price)
round(amount)
round(amount, 2)
round(price, 1)
round(price)
round(qty, -1)
round(price, -1)
round(amount, -2)
round_even(amount, 0)
round_even(price * 0.5, 2) ==> [10.00, -1.25, 0.02, NULL, 0, 500.05, 3.72][k]
round_even(1.015, 2) ==> 1.02
round_even(qty, -2) ==> [0, 0, 0, NULL, 0, 0, 200][k]
floor(amount)
ceil(amount)
floor(price)
ceiling(price)
trunc(amount)
trunc(price)
trunc(price, 1)
trunc(amount, 1)
sqrt(abs(amount))
ln(k)
log(k)
log(2, k)
log2(k)
log10(k)
exp(n)
power(amount, 2)
pi() * k
degrees(amount)
radians(qty)
isnan(amount)
isinf(amount)
isfinite(amount)
1_000 + 1e3 + .5

-- Casts
CAST(amount AS INTEGER)
CAST(price AS BIGINT)
CAST(price AS DECIMAL(8,1))
CAST(amount AS DECIMAL(10,2))
CAST(qty AS DECIMAL)
CAST(qty AS NUMERIC(10))
CAST(qty AS DOUBLE)
TRY_CAST(qty AS TINYINT)
CAST(qty AS HUGEINT)
TRY_CAST(name AS JSON)
doc::JSON
tags::JSON
TRY_CAST(name AS UUID)::TEXT
CAST(upper(md5(name)) AS UUID)::TEXT
TRY_CAST(qty * 1000 AS SMALLINT)
CAST(price AS DOUBLE)
CAST(qty AS BOOLEAN)
CAST(paid AS INTEGER)
qty::VARCHAR
CAST(qty AS STRING)
price::TEXT
amount::TEXT
paid::TEXT
d::TEXT
ts::TEXT
ts::DATE
d::TIMESTAMP
CAST(sizes AS DOUBLE[])
CAST([amount, 1.75] AS BIGINT[])
CAST('[1, 2]' AS BIGINT[])
CAST(place AS STRUCT(city VARCHAR, zip DOUBLE))

-- Text
name || '-' || qty
concat(name, NULL, shop, qty)
concat_ws('/', shop, name, qty)
length(name)
strlen(name)
lower(name)
upper(name)
trim(name)
ltrim(name)
rtrim(name, 'ec ')
trim(BOTH 'A' FROM name)
trim(LEADING ' ' FROM name)
trim(name, shop)
substring(name, 2, 3)
substring(name FROM 2 FOR 3)
substr(name, n)
substr(name, -3, 2)
substr(name, 0, 2)
substr('constant', k, 2)
name[2]
name[2:4]
name[:-2]
left(name, n)
right(name, n)
lpad(name, 6, '*')
rpad(name, 9, 'xy')
lpad(k::TEXT, 3, '0')
repeat(shop, 2)
repeat('ab', n)
reverse(shop)
replace(name, 'e', '$1')
replace(name, '', 'x')
2 * length("replace"(CAST(k AS VARCHAR), '1', ''))
replace(name, ',', shop)
replace('north pole', shop, 'x')
translate(name, 'abn', 'ba')
strpos(name, 'e')
strpos(name, '😀')
instr(name, '')
position('o' IN shop)
locate('o', shop) ==> strpos(shop, 'o')
contains(name, 'b')
contains('northern', shop)
starts_with(name, 'A')
ends_with(shop, 'th')
split_part(name, ',', 2)
split_part(name, ',', n)
string_split(name, ',')
md5(name)
name || E'\n\t' || chr(233)
'b' IN name
sha256(name)
sha2(name, 256) ==> sha256(name)

-- Patterns
name LIKE 'A%'
name NOT LIKE '%b%'
name LIKE '%b'
name LIKE '_mile__'
name LIKE '%!%%' ESCAPE '!'
name LIKE '%'
name LIKE ''
name ILIKE 'é%'
name NOT ILIKE 'ANN%'
'northern' LIKE shop || '%'
name LIKE ANY ('A%', '%c') ==> name LIKE 'A%' OR name LIKE '%c'
name ~~ 'A%'
name GLOB '[A-Z]?n*'
name GLOB '*[!a-e]'
shop SIMILAR TO '(nor|sou)th'
shop NOT SIMILAR TO 'n.*'
regexp_matches(name, '^\w+ \w+$')
regexp_matches(name, 'ann', 'i')
name RLIKE '\d' ==> regexp_matches(name, '\d')
regexp_like(name, '[[:upper:]]') ==> regexp_matches(name, '[[:upper:]]')
regexp_full_match(shop, 'n.*h|east')
regexp_extract(name, '[a-z]+')
regexp_extract(name, '(\w)(\w)', 2)
regexp_replace(name, '[a-z]', '#')
regexp_replace(name, '(\w)(\w)', '\2\1', 'g')
regexp_replace(name, '\s+', '', 'g')
regexp_replace(name, 'b*', '-', 'g')

-- Dates and times
year(d)
quarter(d)
month(ts)
week(d)
day(d)
dayofweek(d)
isodow(d)
dayofyear(ts)
isoyear(d)
yearweek(d)
decade(d)
century(d)
hour(ts)
minute(ts)
second(ts)
millisecond(ts)
microsecond(ts)
EXTRACT(year FROM d)
EXTRACT(dow FROM ts)
EXTRACT('weekday' FROM ts)
EXTRACT(epoch FROM ts)
date_part('month', d)
epoch(ts)
epoch_ms(ts - INTERVAL 1 SECOND)
epoch_us(ts)
epoch_ms(ts + INTERVAL 700 MICROSECOND)
epoch_ms(ts + INTERVAL 500 MICROSECOND) ==> round(epoch_us(ts + INTERVAL 500 MICROSECOND) / 1000)
epoch_ms(qty * 100000)
unix_timestamp(d) ==> epoch(d)
to_timestamp(qty * 1000)
to_timestamp('31/01/2024 10:30', 'dd/MM/yyyy HH:mm') ==> TIMESTAMP '2024-01-31 10:30:00'
to_timestamp(ts::TEXT) ==> ts
dayname(d)
monthname(d)
last_day(d)
make_date(2024, k, 15)
make_timestamp(2024, k, 15, 10, 30, 1.5)
date_trunc('year', ts)
date_trunc('quarter', d)
date_trunc('month', ts)
date_trunc('week', ts)
date_trunc('day', ts)
date_trunc('hour', ts)
time_bucket(INTERVAL 15 MINUTE, ts)
time_bucket(INTERVAL 7 DAY, d)
time_bucket(INTERVAL 3 MONTH, ts)
d + 1
d - n::INTEGER
d - DATE '2024-01-01'
d + INTERVAL 1 MONTH
d - INTERVAL '1 year'
ts + INTERVAL '1 day 2 hours'
ts + INTERVAL '1.5 hours'
ts + INTERVAL '01:30:00'
ts + '2 days'::INTERVAL
ts + INTERVAL (n) DAY
ts + n * INTERVAL 90 MINUTE
ts - to_days(n::INTEGER)
ts + to_weeks(1) + to_years(1) + to_hours(n) + to_minutes(k) + to_seconds(qty)
ts + CASE WHEN paid THEN INTERVAL 1 DAY ELSE INTERVAL 1 MONTH END
ts + coalesce(ts - d, INTERVAL 1 HOUR)
ts - d > INTERVAL 10 HOUR
ts - d BETWEEN INTERVAL 0 HOUR AND INTERVAL '12 hours'
epoch(ts - d)
EXTRACT(day FROM ts - d)
EXTRACT(hour FROM ts - d)
date_add(d, INTERVAL 2 DAY)
date_add(d, 2)
date_sub(d, 2) ==> d - 2
dateadd('month', n, d) ==> d + to_months(n::INTEGER)
dateadd(day, n, ts) ==> ts + to_days(n::INTEGER)
add_months(d, 1) ==> (d + INTERVAL 1 MONTH)::DATE
date_diff('day', d, ts)
date_diff('month', d, DATE '2024-03-01')
date_diff('year', d, DATE '2024-03-01')
date_diff('week', d, DATE '2024-03-01')
date_diff('hour', d, ts)
datediff(DATE '2024-03-01', d) ==> DATE '2024-03-01' - d
datediff(day, d, ts) ==> date_diff('day', d, ts)
date_sub('hour', d, ts)
date_sub('month', d, DATE '2024-02-29')
date_sub('year', DATE '2024-01-31', d)
strftime(ts, '%Y-%m-%d %H:%M:%S.%f')
strftime(d, '%a %-d %b %y, day %j')
strftime(ts, '%I:%M %p')
strftime(d, '%G-W%V-%u')
date_format(d, 'yyyy/MM/dd') ==> strftime(d, '%Y/%m/%d')
strptime(strftime(d, '%d.%m.%Y'), '%d.%m.%Y')
strptime(strftime(ts, '%b %d %Y %I:%M %p'), '%b %d %Y %I:%M %p')
try_strptime(name, '%Y')
try_strptime(d::TEXT, ['%d/%m/%Y', '%Y-%m-%d'])
strftime(d, '%F %w') ==> strftime(d, '%Y-%m-%d %w')
to_date('04/03/2024', 'dd/MM/yyyy') ==> DATE '2024-03-04'
date(ts)
current_date > d
now() > ts

-- Time zones
ts AT TIME ZONE 'UTC' ==> ts
ts AT TIME ZONE 'america/new_york' ==> ts::TIMESTAMPTZ AT TIME ZONE 'America/New_York'
timezone('Asia/Kathmandu', ts) ==> timezone('Asia/Kathmandu', ts::TIMESTAMPTZ)
ts::VARCHAR::TIMESTAMP AT TIME ZONE 'America/New_York' ==> ts::TIMESTAMPTZ AT TIME ZONE 'America/New_York'
d AT TIME ZONE 'Australia/Sydney'
TIMESTAMP '2025-07-01 00:00:00' AT TIME ZONE 'Europe/Oslo'
make_timestamp(2025, 7, 1, 0, 0, 0) AT TIME ZONE 'Europe/Oslo'
coalesce(ts::TIMESTAMPTZ AT TIME ZONE 'Europe/Oslo', TIMESTAMP '2020-01-01') AT TIME ZONE 'Europe/Oslo'
timezone('Europe/Oslo', TIMESTAMPTZ '2024-10-27 00:30:00' AT TIME ZONE 'Europe/Oslo')
date_trunc('month', ts::TIMESTAMPTZ AT TIME ZONE 'Europe/Oslo') AT TIME ZONE 'Europe/Oslo'
(coalesce(d, DATE '2024-07-01') + INTERVAL 9 HOUR) AT TIME ZONE 'Europe/Oslo'
to_timestamp(qty) AT TIME ZONE 'Europe/Oslo'
list_transform(sizes, x -> hour(to_timestamp(x) AT TIME ZONE 'Asia/Tokyo'))
    ==> [hour(to_timestamp(x) AT TIME ZONE 'Asia/Tokyo') FOR x IN sizes]
from_utc_timestamp(ts, 'Europe/' || place.city)
    ==> CASE WHEN place.city <> '' THEN ts::TIMESTAMPTZ AT TIME ZONE ('Europe/' || nullif(place.city, '')) END
to_utc_timestamp(ts, 'America/New_York') ==> ts AT TIME ZONE 'America/New_York'

-- JSON
json_valid(doc)
json_valid(name)
doc->>'s'
(json_object('a', k::TEXT) -> 'a')::INT
json_extract(json_object('a', paid), '$.a')::INT
doc->>'$.l[2].z'
doc->'a'->'b'->>1
doc->>'odd key'
json_extract_string(doc -> 'a', '$.b[1]')
coalesce(NULL, (doc) -> 'a' -> 'b') ->> 1 ==> doc->'a'->'b'->>1
list_transform([doc], x -> (x -> 'a' -> 'b' ->> 1)) ==> [doc->'a'->'b'->>1]
json_extract(doc, '$.a')
json_extract_string(doc, '$.a')
get_json_object(doc, '$[1]') ==> doc->>'$[1]'
json_array_length(doc)
json_array_length(doc, '$.l')
json_keys(doc)
json_exists(doc, '$.a')
json_object('id', k, 'tags', tags)
json_array(k, name)
to_json(place)
to_json(tags)

-- Lists and structs
[qty, n, 1]
list_value(name, 'x')
[[k], [n, 2]]
len(tags)
array_length(sizes)
tags[1]
list_extract(tags, 2)
tags[-1]
sizes[n]
['x', 'y', 'z'][k]
list_contains(tags, 'a')
contains(tags, 'b')
list_contains(sizes, k)
list_contains([1, 2], k)
list_has_any(tags, ['b', 'z'])
list_has_all(tags, ['a', 'b'])
array_to_string(tags, '|')
array_to_string(sizes, '+')
array_to_string([shop], '+')
list_transform(sizes, x -> x * 2) ==> list_transform(sizes, lambda x: x * 2)
list_transform(tags, lambda x: upper(x) || k)
list_transform(tags, lambda x: 1)
list_filter(sizes, lambda x: x > 2)
list_filter(tags, lambda x: x IS NULL OR x = 'a')
[x + 1 FOR x IN sizes IF x > 1]
list_bool_and(list_transform(sizes, lambda x: x > 1))
list_bool_or(list_transform(sizes, lambda x: x > 4))
list_count(tags)
list_position(tags, 'a')
sizes[2:3]
list_slice(tags, 1, -2)
list_concat(tags, ['q'])
tags || ['q']
list_append(sizes, k)
list_reverse(sizes)
range(n)
generate_series(1, n)
place.city
place['zip'] + 1
source.place.zip
struct_extract(place, 'city')
{'id': k, 'at': place}
struct_pack(id := k, tags := tags)
named_struct('id', k) ==> {'id': k}
{'id': k}.id

-- Maps
MAP {'b': qty, 'a': k}['b']
(MAP {'north': 1, 'east': 2})[shop]
map_extract_value(MAP {'a': qty}, 'a')
map_keys(MAP {'b': qty, 'a': k}) ==> ['a', 'b']
map_values(map(['a', 'b'], [qty, k]))
map_entries(MAP {'a': qty})
map_contains(MAP {'north': NULL}, shop)
cardinality(map_from_entries([{'k': 'a', 'v': qty}]))
to_json(MAP {'a"': tags})
CAST(doc AS MAP(VARCHAR, VARCHAR)).s ==> doc->>'s'
CAST(MAP {'a': qty} AS MAP(VARCHAR, VARCHAR))['a']
CAST(json_extract('{}', '$.a') AS MAP(VARCHAR, BIGINT))['a'] IS NULL ==> true
map(['a', 'a'], [1, 2]) IS NULL ==> true
MAP {'b': 1, 'a': 2} = MAP {'a': 2, 'b': 1} ==> true

-- Not on Spark
list_min(sizes)
list_max(tags)
list_sort(tags)
list_distinct(tags) ==> list_sort(list_distinct(tags))
list_sum(sizes)
list_sum([price, 1.5])
list_sum([amount, 1])
regexp_extract_all(name, '[a-z]+')
regexp_extract_all(name, '(\w)\w', 1)
regexp_split_to_array(name, '[ ,]+')
unicode(name)
ascii(name)
