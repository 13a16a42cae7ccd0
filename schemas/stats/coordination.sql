-- How often each coordination number occurs.
SELECT
    element, resolution_range, coordination_number,
    round(count(*) / sum(count(*)) OVER (PARTITION BY element, resolution_range), 4) AS fraction,
    count(*) AS sites, count(DISTINCT entry_id) AS entries, count(DISTINCT family) AS families
FROM chosen
GROUP BY element, resolution_range, coordination_number
ORDER BY element, resolution_range, coordination_number
