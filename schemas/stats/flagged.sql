-- The fraction of the assessed sites that is flagged, waters too.
-- Note: Assessed sites are those supported or contradicted. A flagged site is not a proven mistake.
SELECT
    element, resolution_range, sum(supported + flagged)::BIGINT AS assessed, sum(flagged)::BIGINT AS flagged,
    round(sum(flagged) / nullif(sum(supported + flagged), 0), 6) AS flagged_fraction,
    sum(sites)::BIGINT AS sites, count(DISTINCT entry_id) AS entries, count(DISTINCT family) AS families
FROM tallies
GROUP BY ALL
ORDER BY element, resolution_range
