-- Entries, their chains, and the runs that brought them.

CREATE TABLE entries (
    entry_id VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    reason VARCHAR,
    title VARCHAR,
    method VARCHAR,
    resolution DOUBLE,
    r_work DOUBLE,
    r_free DOUBLE,
    r_work_deposited DOUBLE,
    r_free_deposited DOUBLE,
    wavelength DOUBLE,
    program VARCHAR,
    authors VARCHAR,
    deposition_date DATE,
    release_date DATE,
    revision_date DATE,
    revision VARCHAR,
    deposition_group VARCHAR,
    conditions VARCHAR,
    spacegroup VARCHAR,
    sequence VARCHAR,
    family VARCHAR,
    sequence_group VARCHAR,
    atom_count INTEGER,
    site_count INTEGER,
    data_labels VARCHAR,
    data_resolution DOUBLE,
    data_wavelength DOUBLE,
    water_electrons DOUBLE,
    has_anomalous BOOLEAN,
    twin_fraction DOUBLE,
    density_reason VARCHAR,
    chemistry_version INTEGER,
    model_stamp VARCHAR,
    model_fingerprint VARCHAR,
    density_version INTEGER,
    density_stamp VARCHAR,
    density_fingerprint VARCHAR,
    lagging_since DATE,
    last_error VARCHAR,
    failure_stamp VARCHAR,
    extracted_at TIMESTAMP
);
COMMENT ON TABLE entries IS 'One row per entry seen. Only those with status ok have rows in other tables';
COMMENT ON COLUMN entries.entry_id IS 'PDB id in lower case, short where it has a short form; or the file''s name';
COMMENT ON COLUMN entries.source IS 'Name of the source that owns the entry: wwpdb, pdb-redo or folder:NAME';
COMMENT ON COLUMN entries.status IS 'ok, skipped (nothing to survey), failed or obsolete';
COMMENT ON COLUMN entries.reason IS 'Why the status is not ok';
COMMENT ON COLUMN entries.title IS 'Title of the entry';
COMMENT ON COLUMN entries.method IS 'Experimental method';
COMMENT ON COLUMN entries.resolution IS 'Resolution that the model states, else that of the data [Å]';
COMMENT ON COLUMN entries.r_work IS 'R-work recomputed from the data, with every site fitted';
COMMENT ON COLUMN entries.r_free IS 'R-free recomputed in the same way';
COMMENT ON COLUMN entries.r_work_deposited IS 'R-work that the model states';
COMMENT ON COLUMN entries.r_free_deposited IS 'R-free that the model states';
COMMENT ON COLUMN entries.wavelength IS 'Wavelength that the model states, if it states only one [Å]';
COMMENT ON COLUMN entries.program IS 'Refinement program';
COMMENT ON COLUMN entries.authors IS 'Authors of the deposition';
COMMENT ON COLUMN entries.deposition_date IS 'When it was deposited';
COMMENT ON COLUMN entries.release_date IS 'When it was first released';
COMMENT ON COLUMN entries.revision_date IS 'When the stored version was made';
COMMENT ON COLUMN entries.revision IS 'Number of the stored version';
COMMENT ON COLUMN entries.deposition_group IS 'Group deposition that it belongs to, such as a fragment screen';
COMMENT ON COLUMN entries.conditions IS 'Crystallization conditions, in the depositor''s words';
COMMENT ON COLUMN entries.spacegroup IS 'Space group; NULL if it is not a crystal';
COMMENT ON COLUMN entries.sequence IS 'Built residues of the longest polymer';
COMMENT ON COLUMN entries.family IS 'Name shared by entries whose longest polymers have 30% identity';
COMMENT ON COLUMN entries.sequence_group IS 'The same at 90% identity';
COMMENT ON COLUMN entries.atom_count IS 'Atoms in the first model';
COMMENT ON COLUMN entries.site_count IS 'Rows in sites';
COMMENT ON COLUMN entries.data_labels IS 'Columns of the reflection file that were used';
COMMENT ON COLUMN entries.data_resolution IS 'Limit of the reflections used [Å]';
COMMENT ON COLUMN entries.data_wavelength IS 'Wavelength taken for the data [Å]';
COMMENT ON COLUMN entries.water_electrons IS 'Median electron count of the well-ordered sites [e]';
COMMENT ON COLUMN entries.has_anomalous IS 'Whether the data hold anomalous differences';
COMMENT ON COLUMN entries.twin_fraction IS 'Twin fraction, if the data were treated as twinned';
COMMENT ON COLUMN entries.density_reason IS 'Why the data were not used, or only to lower resolution';
COMMENT ON COLUMN entries.chemistry_version IS 'Version of the code that measured the chemistry';
COMMENT ON COLUMN entries.model_stamp IS 'The source''s date or tag for the model file; NULL makes the next run fetch it';
COMMENT ON COLUMN entries.model_fingerprint IS 'Hash of the model file';
COMMENT ON COLUMN entries.density_version IS 'Version of the code that measured the density; NULL if it was never tried';
COMMENT ON COLUMN entries.density_stamp IS 'The source''s date or tag for the reflection file';
COMMENT ON COLUMN entries.density_fingerprint IS 'Hashes of the model and reflection files that the density came from';
COMMENT ON COLUMN entries.lagging_since IS 'Since when the source has served a file older than it lists';
COMMENT ON COLUMN entries.last_error IS 'Why the latest attempt failed; an earlier good version stays';
COMMENT ON COLUMN entries.failure_stamp IS 'Files and code on which that failure would recur; NULL if it may pass';
COMMENT ON COLUMN entries.extracted_at IS 'When the stored version was read, in UTC';

CREATE TABLE polymers (
    entry_id VARCHAR NOT NULL,
    polymer_no INTEGER,
    chain VARCHAR,
    entity VARCHAR,
    kind VARCHAR,
    sequence VARCHAR,
    seq_ids INTEGER[],
    organism VARCHAR,
    taxonomy_id INTEGER
);
COMMENT ON TABLE polymers IS 'One row per protein or nucleic acid chain';
COMMENT ON COLUMN polymers.entry_id IS 'The entry';
COMMENT ON COLUMN polymers.polymer_no IS 'Rank by length; 0 is the longest';
COMMENT ON COLUMN polymers.chain IS 'Author''s chain';
COMMENT ON COLUMN polymers.entity IS 'Entity, as in RCSB''s cluster files';
COMMENT ON COLUMN polymers.kind IS 'protein or nucleic';
COMMENT ON COLUMN polymers.sequence IS 'One letter for each built residue';
COMMENT ON COLUMN polymers.seq_ids IS 'Author''s number of each of those residues';
COMMENT ON COLUMN polymers.organism IS 'Scientific name of the source organism';
COMMENT ON COLUMN polymers.taxonomy_id IS 'Its NCBI taxonomy id';

CREATE TABLE runs (
    started_at TIMESTAMP NOT NULL,
    finished_at TIMESTAMP,
    command VARCHAR,
    source VARCHAR,
    version VARCHAR,
    clusters_fingerprint VARCHAR,
    error VARCHAR,
    summary JSON
);
COMMENT ON TABLE runs IS 'One row per run or extraction';
COMMENT ON COLUMN runs.started_at IS 'When it began, in UTC';
COMMENT ON COLUMN runs.finished_at IS 'When it ended; NULL if it is going on or was killed';
COMMENT ON COLUMN runs.command IS 'run or extract';
COMMENT ON COLUMN runs.source IS 'Name of the source';
COMMENT ON COLUMN runs.version IS 'Release of ionsurvey';
COMMENT ON COLUMN runs.clusters_fingerprint IS 'Hash of the cluster file that families were taken from';
COMMENT ON COLUMN runs.error IS 'Why it stopped early';
COMMENT ON COLUMN runs.summary IS 'Counts of what it did';
