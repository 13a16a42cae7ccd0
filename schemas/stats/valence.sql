-- Bond-valence sums of the metals, by oxidation state, and their median VECSUM.
SELECT
    element, resolution_range, oxidation_state::TINYINT AS oxidation_state,
    round(median(total), 3) AS median, round(1.4826 * mad(total), 3) AS spread,
    round(quantile_cont(total, 0.25), 3) AS q1, round(quantile_cont(total, 0.75), 3) AS q3,
    round(median(CASE element
        WHEN 'Na' THEN vecsum_na WHEN 'Mg' THEN vecsum_mg WHEN 'K' THEN vecsum_k
        WHEN 'Ca' THEN vecsum_ca WHEN 'Mn' THEN vecsum_mn WHEN 'Fe' THEN vecsum_fe
        WHEN 'Co' THEN vecsum_co WHEN 'Ni' THEN vecsum_ni WHEN 'Cu' THEN vecsum_cu
        WHEN 'Zn' THEN vecsum_zn WHEN 'Cd' THEN vecsum_cd
    END::DOUBLE), 3) AS vecsum,
    count(*) AS sites, count(DISTINCT entry_id) AS entries, count(DISTINCT family) AS families
FROM (SELECT *, valence::DECIMAL(6, 2)::DOUBLE AS total FROM chosen WHERE valence IS NOT NULL)
GROUP BY ALL
ORDER BY element, resolution_range, oxidation_state
