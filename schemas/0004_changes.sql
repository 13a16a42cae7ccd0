-- How the list of suspects changes from run to run.

CREATE TABLE reported_suspects (
    entry_id VARCHAR NOT NULL,
    chain VARCHAR,
    seq_id INTEGER,
    icode VARCHAR,
    altloc VARCHAR,
    deposited VARCHAR,
    verdict VARCHAR
);
COMMENT ON TABLE reported_suspects IS 'The suspects as they stood at the end of the last run';
COMMENT ON COLUMN reported_suspects.entry_id IS 'The entry';
COMMENT ON COLUMN reported_suspects.chain IS 'Author''s chain';
COMMENT ON COLUMN reported_suspects.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN reported_suspects.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN reported_suspects.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN reported_suspects.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN reported_suspects.verdict IS 'What can be said: a class, halide, transition_metal, unknown_heavy or not_monoatomic';

CREATE TABLE suspect_changes (
    started_at TIMESTAMP,
    change VARCHAR,
    entry_id VARCHAR NOT NULL,
    chain VARCHAR,
    seq_id INTEGER,
    icode VARCHAR,
    altloc VARCHAR,
    deposited VARCHAR,
    verdict VARCHAR
);
COMMENT ON TABLE suspect_changes IS 'One row per suspect that came or went in a run';
COMMENT ON COLUMN suspect_changes.started_at IS 'The run';
COMMENT ON COLUMN suspect_changes.change IS 'new; resolved, if a revision relabelled or removed the site; withdrawn, if the entry is gone or the label is no longer doubted';
COMMENT ON COLUMN suspect_changes.entry_id IS 'The entry';
COMMENT ON COLUMN suspect_changes.chain IS 'Author''s chain';
COMMENT ON COLUMN suspect_changes.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN suspect_changes.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN suspect_changes.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN suspect_changes.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN suspect_changes.verdict IS 'What can be said: a class, halide, transition_metal, unknown_heavy or not_monoatomic';
