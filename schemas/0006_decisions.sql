-- Curators' decisions, and the list of suspects that they leave open. No extraction touches them.

CREATE TABLE decisions (
    decision_no INTEGER NOT NULL,
    entry_id VARCHAR NOT NULL,
    chain VARCHAR,
    seq_id INTEGER,
    icode VARCHAR,
    altloc VARCHAR,
    x DOUBLE,
    y DOUBLE,
    z DOUBLE,
    deposited VARCHAR,
    verdict VARCHAR,
    confidence FLOAT,
    model_id VARCHAR,
    sample VARCHAR,
    decision VARCHAR,
    label VARCHAR,
    curator VARCHAR,
    note VARCHAR,
    imported_at TIMESTAMP
);
COMMENT ON TABLE decisions IS 'One row per site that a curator decided on';
COMMENT ON COLUMN decisions.decision_no IS 'Order of import';
COMMENT ON COLUMN decisions.entry_id IS 'The entry';
COMMENT ON COLUMN decisions.chain IS 'Author''s chain when the decision was imported';
COMMENT ON COLUMN decisions.seq_id IS 'Author''s residue number when the decision was imported';
COMMENT ON COLUMN decisions.icode IS 'Insertion code at that time, or empty';
COMMENT ON COLUMN decisions.altloc IS 'Alternate conformer at that time, or empty';
COMMENT ON COLUMN decisions.x IS 'Cartesian x, by which the decision finds its site [Å]';
COMMENT ON COLUMN decisions.y IS 'Cartesian y [Å]';
COMMENT ON COLUMN decisions.z IS 'Cartesian z [Å]';
COMMENT ON COLUMN decisions.deposited IS 'What the model said at that time';
COMMENT ON COLUMN decisions.verdict IS 'What the list said; NULL if the site was no suspect';
COMMENT ON COLUMN decisions.confidence IS 'How confidently';
COMMENT ON COLUMN decisions.model_id IS 'By which model';
COMMENT ON COLUMN decisions.sample IS 'The random sample that the site was drawn in, if any';
COMMENT ON COLUMN decisions.decision IS 'confirmed: the deposited label is wrong; rejected: it is right';
COMMENT ON COLUMN decisions.label IS 'What the site is: water or an element; NULL if that is not known';
COMMENT ON COLUMN decisions.curator IS 'Who decided';
COMMENT ON COLUMN decisions.note IS 'The curator''s words';
COMMENT ON COLUMN decisions.imported_at IS 'When, in UTC';

-- Two atoms are never within 0.5 Å of each other, but two conformers of one site can be.
CREATE VIEW decided_sites AS
WITH nearest AS (
    SELECT DISTINCT ON (decision_no)
        entry_id, s.chain, s.seq_id, s.icode, s.altloc, s.site_no, s.deposited,
        decision_no, decision, label, curator, note
    FROM decisions AS d JOIN sites AS s USING (entry_id)
    WHERE abs(s.x - d.x) <= 0.5 AND list_distance([s.x, s.y, s.z], [d.x, d.y, d.z]) <= 0.5
    ORDER BY
        decision_no, list_distance([s.x, s.y, s.z], [d.x, d.y, d.z]),
        s.altloc <> d.altloc, s.seq_id <> d.seq_id, s.site_no
)
SELECT DISTINCT ON (entry_id, site_no) * FROM nearest ORDER BY entry_id, site_no, decision_no DESC;
COMMENT ON VIEW decided_sites IS 'One row per site that a decision applies to, as the site is numbered now. A decision that is missing here is orphaned';
COMMENT ON COLUMN decided_sites.entry_id IS 'The entry';
COMMENT ON COLUMN decided_sites.chain IS 'Author''s chain';
COMMENT ON COLUMN decided_sites.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN decided_sites.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN decided_sites.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN decided_sites.site_no IS 'Place among the entry''s sites';
COMMENT ON COLUMN decided_sites.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN decided_sites.decision_no IS 'The row of decisions';
COMMENT ON COLUMN decided_sites.decision IS 'confirmed: the deposited label is wrong; rejected: it is right';
COMMENT ON COLUMN decided_sites.label IS 'What the site is: water or an element; NULL if that is not known';
COMMENT ON COLUMN decided_sites.curator IS 'Who decided';
COMMENT ON COLUMN decided_sites.note IS 'The curator''s words';

CREATE VIEW curated_labels AS
SELECT entry_id, site_no, label FROM decided_sites;
COMMENT ON VIEW curated_labels IS 'The labels that training takes in place of the depositor''s';
COMMENT ON COLUMN curated_labels.entry_id IS 'The entry';
COMMENT ON COLUMN curated_labels.site_no IS 'Place among the entry''s sites';
COMMENT ON COLUMN curated_labels.label IS 'water or an element; NULL leaves the site out of training';

-- The ions that a verdict stands for.
CREATE MACRO verdict_ions(verdict) AS CASE
    WHEN verdict = 'halide' THEN ['Cl', 'Br', 'I']
    WHEN verdict = 'transition_metal' THEN ['Mn', 'Fe', 'Co', 'Ni', 'Cu', 'Zn', 'Cd']
    WHEN length(verdict) <= 2 THEN [verdict]
    ELSE []
END;

CREATE VIEW suspects AS
WITH open AS (
    SELECT *, CASE WHEN len(verdict_ions(verdict)) > 0 AND named_ions IS NOT NULL
        THEN list_filter(verdict_ions(verdict), lambda ion: ion IN named_ions) END AS named
    FROM flagged_sites LEFT JOIN current_corroborations USING (entry_id)
    ANTI JOIN decided_sites USING (entry_id, site_no)
), compared AS (
    SELECT entry_id, site_no, x, y, z, summary, site_group
    FROM site_comparisons SEMI JOIN current_corroborations USING (entry_id)
)
SELECT
    entry_id, chain, seq_id, icode, altloc, site_no, deposited, predicted, verdict, confidence,
    evidence,
    concat_ws('; ', reasons, summary, 'the crystallization conditions ' || CASE
        WHEN len(named) > 0 THEN 'name ' || array_to_string(named, ' and ')
        WHEN len(named) = 0 THEN 'name no ' || replace(verdict, '_', ' ')
    END) AS reasons,
    model_id,
    len(named) > 0 AS in_conditions,
    coalesce(site_group, concat(entry_id, '#', site_no)) AS site_group,
    resolution, family, x, y, z
FROM open LEFT JOIN compared USING (entry_id, site_no) JOIN entries USING (entry_id);
COMMENT ON VIEW suspects IS 'One row per site whose label the evidence contradicts, by the current model, and that no curator has decided on';
COMMENT ON COLUMN suspects.entry_id IS 'The entry';
COMMENT ON COLUMN suspects.chain IS 'Author''s chain';
COMMENT ON COLUMN suspects.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN suspects.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN suspects.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN suspects.site_no IS 'Place among the entry''s sites';
COMMENT ON COLUMN suspects.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN suspects.predicted IS 'The most probable class';
COMMENT ON COLUMN suspects.verdict IS 'What can be said: a class, halide, transition_metal, unknown_heavy or not_monoatomic';
COMMENT ON COLUMN suspects.confidence IS 'From 0 to 1; ranks the suspects';
COMMENT ON COLUMN suspects.evidence IS 'Strongest kind of evidence: coordinates, density or anomalous';
COMMENT ON COLUMN suspects.reasons IS 'Why the label is doubted, in words and numbers, and what homologs and conditions add';
COMMENT ON COLUMN suspects.model_id IS 'The model';
COMMENT ON COLUMN suspects.in_conditions IS 'Whether the crystallization conditions name the proposed ion; NULL if there is none, or no conditions';
COMMENT ON COLUMN suspects.site_group IS 'Shared by the suspects at one site of one protein';
COMMENT ON COLUMN suspects.resolution IS 'Of the entry [Å]';
COMMENT ON COLUMN suspects.family IS 'Of the entry';
COMMENT ON COLUMN suspects.x IS 'Cartesian x [Å]';
COMMENT ON COLUMN suspects.y IS 'Cartesian y [Å]';
COMMENT ON COLUMN suspects.z IS 'Cartesian z [Å]';
