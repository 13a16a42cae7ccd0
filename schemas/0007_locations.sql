-- Predicted subcellular locations. Both tables are keyed by what was judged, not by entry, so a
-- revised or removed entry never leaves a stale row in the views.

CREATE TABLE organisms (
    organism VARCHAR,
    taxonomy_id INTEGER,
    is_eukaryote BOOLEAN NOT NULL,
    version VARCHAR NOT NULL
);
COMMENT ON TABLE organisms IS 'One row per source organism, as the entries spell it';
COMMENT ON COLUMN organisms.organism IS 'Scientific name';
COMMENT ON COLUMN organisms.taxonomy_id IS 'NCBI taxonomy id';
COMMENT ON COLUMN organisms.is_eukaryote IS 'By the id, else by the genus; false if that is not known';
COMMENT ON COLUMN organisms.version IS 'Hash of the taxonomy that was used';

CREATE TABLE sequence_locations (
    sequence VARCHAR NOT NULL,
    location VARCHAR,
    probability FLOAT,
    version VARCHAR NOT NULL
);
COMMENT ON TABLE sequence_locations IS 'One row per distinct sequence of a eukaryotic protein chain';
COMMENT ON COLUMN sequence_locations.sequence IS 'As in polymers';
COMMENT ON COLUMN sequence_locations.location IS 'The likeliest location by the fragment model; NULL if the sequence is too short';
COMMENT ON COLUMN sequence_locations.probability IS 'Its probability';
COMMENT ON COLUMN sequence_locations.version IS 'Hash of the model';

CREATE VIEW eukaryotic_chains AS
SELECT entry_id, chain, p.organism, sequence
FROM polymers AS p JOIN organisms AS o
    ON o.organism IS NOT DISTINCT FROM p.organism AND o.taxonomy_id IS NOT DISTINCT FROM p.taxonomy_id
WHERE is_eukaryote AND kind = 'protein';
COMMENT ON VIEW eukaryotic_chains IS 'One row per protein chain that is known to come from a eukaryote';
COMMENT ON COLUMN eukaryotic_chains.entry_id IS 'The entry';
COMMENT ON COLUMN eukaryotic_chains.chain IS 'Author''s chain';
COMMENT ON COLUMN eukaryotic_chains.organism IS 'Scientific name of the source organism';
COMMENT ON COLUMN eukaryotic_chains.sequence IS 'One letter for each built residue';

CREATE VIEW locations AS
SELECT entry_id, chain, organism, location, probability
FROM eukaryotic_chains JOIN sequence_locations USING (sequence)
WHERE location IS NOT NULL;
COMMENT ON VIEW locations IS 'One row per eukaryotic protein chain with a location. It is predicted from the sequence, not observed';
COMMENT ON COLUMN locations.entry_id IS 'The entry';
COMMENT ON COLUMN locations.chain IS 'Author''s chain';
COMMENT ON COLUMN locations.organism IS 'Scientific name of the source organism';
COMMENT ON COLUMN locations.location IS 'The likeliest location by the fragment model';
COMMENT ON COLUMN locations.probability IS 'Its probability';
