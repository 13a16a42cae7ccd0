-- Ions by the predicted compartment of their eukaryotic protein, buried or on the surface.
-- Always trusted.
-- Note: Locations are predicted from sequence by `run`, not observed. Only trusted sites count.
-- Note: The model is right for 55% of truncated, tagged test proteins; always saying Nucleus gets 29%.
-- Note: Most ions in crystals come from the buffer, so this table does not show physiological binding.
WITH holders AS (  -- the chain of each site's nearest polymer atom
    SELECT c.entry_id, site_no, arg_min(partner_chain, contact_no) AS chain
    FROM eligible_contacts AS c
    SEMI JOIN chosen USING (entry_id, site_no)
    JOIN polymers AS p ON p.entry_id = c.entry_id AND p.chain = c.partner_chain
    WHERE c.kind <> 'solvent' AND partner_seq_id IN p.seq_ids
    GROUP BY ALL
), located AS (
    SELECT DISTINCT ON (entry_id, site_no) entry_id, site_no, location, probability
    FROM holders JOIN locations USING (entry_id, chain)
    ORDER BY probability DESC, location
)
SELECT
    location AS predicted_location, element, resolution_range,
    CASE WHEN exposure::DECIMAL(4, 3) <= 0.2 THEN 'buried' ELSE 'surface' END AS burial,
    round(avg(probability::DECIMAL(4, 3)), 2) AS location_probability,
    count(*) AS sites, count(DISTINCT entry_id) AS entries, count(DISTINCT family) AS families
FROM chosen JOIN located USING (entry_id, site_no)
GROUP BY ALL
ORDER BY ALL
