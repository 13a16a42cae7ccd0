-- Evidence that no classifier sees: other depositions of a protein, and crystallization conditions.

CREATE TABLE reference_sequences (
    reference INTEGER NOT NULL,
    kind VARCHAR,
    sequence VARCHAR
);
COMMENT ON TABLE reference_sequences IS 'One row per protein or nucleic acid, whose numbering its depositions share';
COMMENT ON COLUMN reference_sequences.reference IS 'Its number';
COMMENT ON COLUMN reference_sequences.kind IS 'protein or nucleic';
COMMENT ON COLUMN reference_sequences.sequence IS 'The first sequence seen of it';

CREATE TABLE alignments (
    kind VARCHAR,
    sequence VARCHAR,
    reference INTEGER,
    positions SMALLINT[]
);
COMMENT ON TABLE alignments IS 'One row per distinct sequence in polymers';
COMMENT ON COLUMN alignments.kind IS 'protein or nucleic';
COMMENT ON COLUMN alignments.sequence IS 'The sequence';
COMMENT ON COLUMN alignments.reference IS 'The reference sequence that it resembles';
COMMENT ON COLUMN alignments.positions IS 'Position of each residue in the reference, from 1; 0 if it has none';

CREATE TABLE corroborated_entries (
    entry_id VARCHAR NOT NULL,
    version VARCHAR,
    basis VARCHAR,
    named_ions VARCHAR[]
);
COMMENT ON TABLE corroborated_entries IS 'The entries that were compared with their homologs and conditions';
COMMENT ON COLUMN corroborated_entries.entry_id IS 'The entry';
COMMENT ON COLUMN corroborated_entries.version IS 'The stored version that was compared';
COMMENT ON COLUMN corroborated_entries.basis IS 'Hash of that version, its suspects and its homologs; a change repeats the comparison';
COMMENT ON COLUMN corroborated_entries.named_ions IS 'The ions that its crystallization conditions name; NULL if it states no conditions';

CREATE TABLE site_comparisons (
    entry_id VARCHAR NOT NULL,
    chain VARCHAR,
    seq_id INTEGER,
    icode VARCHAR,
    altloc VARCHAR,
    site_no INTEGER,
    deposited VARCHAR,
    x DOUBLE,
    y DOUBLE,
    z DOUBLE,
    reference INTEGER,
    anchors STRUCT(anchor UBIGINT, closeness FLOAT)[],
    votes STRUCT(built VARCHAR, series INTEGER, other_series INTEGER, examples VARCHAR[])[],
    summary VARCHAR,
    site_group VARCHAR
);
COMMENT ON TABLE site_comparisons IS 'One row per ion or suspect; the view homologs is easier to read';
COMMENT ON COLUMN site_comparisons.entry_id IS 'The entry';
COMMENT ON COLUMN site_comparisons.chain IS 'Author''s chain';
COMMENT ON COLUMN site_comparisons.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN site_comparisons.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN site_comparisons.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN site_comparisons.site_no IS 'Place among the entry''s sites';
COMMENT ON COLUMN site_comparisons.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN site_comparisons.x IS 'Cartesian x [Å]';
COMMENT ON COLUMN site_comparisons.y IS 'Cartesian y [Å]';
COMMENT ON COLUMN site_comparisons.z IS 'Cartesian z [Å]';
COMMENT ON COLUMN site_comparisons.reference IS 'The reference sequence of its nearest residue';
COMMENT ON COLUMN site_comparisons.anchors IS 'For a suspect, the residues by which it is matched';
COMMENT ON COLUMN site_comparisons.votes IS 'The rows of homologs';
COMMENT ON COLUMN site_comparisons.summary IS 'The same in words';
COMMENT ON COLUMN site_comparisons.site_group IS 'Shared by the suspects at one site of one protein';

CREATE MACRO entry_version(model_fingerprint, chemistry_version) AS
    concat(model_fingerprint, '/', chemistry_version);

CREATE VIEW current_corroborations AS
SELECT entry_id, named_ions
FROM corroborated_entries AS compared JOIN entries USING (entry_id)
WHERE compared.version = entry_version(model_fingerprint, chemistry_version);
COMMENT ON VIEW current_corroborations IS 'The entries whose stored version is the one that was compared';
COMMENT ON COLUMN current_corroborations.entry_id IS 'The entry';
COMMENT ON COLUMN current_corroborations.named_ions IS 'The ions that its crystallization conditions name; NULL if it states no conditions';

CREATE VIEW homologs AS
SELECT entry_id, chain, seq_id, icode, altloc, site_no, deposited, unnest(votes, max_depth := 2)
FROM site_comparisons SEMI JOIN current_corroborations USING (entry_id);
COMMENT ON VIEW homologs IS 'One row per ion or suspect, and per thing that other depositions of its protein build at that site';
COMMENT ON COLUMN homologs.entry_id IS 'The entry';
COMMENT ON COLUMN homologs.chain IS 'Author''s chain';
COMMENT ON COLUMN homologs.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN homologs.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN homologs.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN homologs.site_no IS 'Place among the entry''s sites';
COMMENT ON COLUMN homologs.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN homologs.built IS 'water, an element, UNX, or empty for none of these';
COMMENT ON COLUMN homologs.series IS 'Series of depositions that build it; one laboratory''s or one group deposition''s entries are one series';
COMMENT ON COLUMN homologs.other_series IS 'The same without the series of the entry itself';
COMMENT ON COLUMN homologs.examples IS 'Up to five of those entries, best resolution first';
