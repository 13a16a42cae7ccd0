-- Models and what they say. A new model's rows gather beside the current one's until complete.

CREATE TABLE models (
    model_id VARCHAR NOT NULL,
    origin VARCHAR,
    created_at TIMESTAMP,
    is_current BOOLEAN,
    is_pending BOOLEAN,
    entry_count INTEGER,
    site_count BIGINT,
    trained_on JSON,
    settings JSON,
    scores JSON
);
COMMENT ON TABLE models IS 'One row per trained model';
COMMENT ON COLUMN models.model_id IS 'Name of the model';
COMMENT ON COLUMN models.origin IS 'shipped with the package, or trained on this survey';
COMMENT ON COLUMN models.created_at IS 'When it was added, in UTC';
COMMENT ON COLUMN models.is_current IS 'Whether predictions and suspects are by this model';
COMMENT ON COLUMN models.is_pending IS 'Whether it will be current once it has scored every entry';
COMMENT ON COLUMN models.entry_count IS 'Entries in its training set';
COMMENT ON COLUMN models.site_count IS 'Sites in its training set';
COMMENT ON COLUMN models.trained_on IS 'How the training set was made';
COMMENT ON COLUMN models.settings IS 'Settings of the training';
COMMENT ON COLUMN models.scores IS 'Out-of-fold scores';

CREATE TABLE model_files (
    model_id VARCHAR NOT NULL,
    data BLOB
);
COMMENT ON TABLE model_files IS 'Each model''s file';
COMMENT ON COLUMN model_files.model_id IS 'The model';
COMMENT ON COLUMN model_files.data IS 'The file: plain arrays, no code';

CREATE TABLE scored_entries (
    entry_id VARCHAR NOT NULL,
    model_id VARCHAR NOT NULL,
    version VARCHAR
);
COMMENT ON TABLE scored_entries IS 'Which stored entries each model has scored';
COMMENT ON COLUMN scored_entries.entry_id IS 'The entry';
COMMENT ON COLUMN scored_entries.model_id IS 'The model';
COMMENT ON COLUMN scored_entries.version IS 'Release of ionsurvey that scored it';

CREATE TABLE model_predictions (
    entry_id VARCHAR NOT NULL,
    chain VARCHAR,
    seq_id INTEGER,
    icode VARCHAR,
    altloc VARCHAR,
    site_no INTEGER,
    deposited VARCHAR,
    predicted VARCHAR,
    p_water FLOAT,
    p_na FLOAT,
    p_mg FLOAT,
    p_cl FLOAT,
    p_k FLOAT,
    p_ca FLOAT,
    p_mn FLOAT,
    p_fe FLOAT,
    p_co FLOAT,
    p_ni FLOAT,
    p_cu FLOAT,
    p_zn FLOAT,
    p_cd FLOAT,
    p_br FLOAT,
    p_i FLOAT,
    assessment VARCHAR,
    caveat VARCHAR,
    model_id VARCHAR NOT NULL
);
COMMENT ON TABLE model_predictions IS 'Predictions of the current model and of a pending one';
COMMENT ON COLUMN model_predictions.entry_id IS 'The entry';
COMMENT ON COLUMN model_predictions.chain IS 'Author''s chain';
COMMENT ON COLUMN model_predictions.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN model_predictions.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN model_predictions.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN model_predictions.site_no IS 'Place among the entry''s sites, from 0; unique even where a file repeats a key';
COMMENT ON COLUMN model_predictions.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN model_predictions.predicted IS 'The most probable class';
COMMENT ON COLUMN model_predictions.p_water IS 'Probability of water';
COMMENT ON COLUMN model_predictions.p_na IS 'Probability of Na';
COMMENT ON COLUMN model_predictions.p_mg IS 'Probability of Mg';
COMMENT ON COLUMN model_predictions.p_cl IS 'Probability of Cl';
COMMENT ON COLUMN model_predictions.p_k IS 'Probability of K';
COMMENT ON COLUMN model_predictions.p_ca IS 'Probability of Ca';
COMMENT ON COLUMN model_predictions.p_mn IS 'Probability of Mn';
COMMENT ON COLUMN model_predictions.p_fe IS 'Probability of Fe';
COMMENT ON COLUMN model_predictions.p_co IS 'Probability of Co';
COMMENT ON COLUMN model_predictions.p_ni IS 'Probability of Ni';
COMMENT ON COLUMN model_predictions.p_cu IS 'Probability of Cu';
COMMENT ON COLUMN model_predictions.p_zn IS 'Probability of Zn';
COMMENT ON COLUMN model_predictions.p_cd IS 'Probability of Cd';
COMMENT ON COLUMN model_predictions.p_br IS 'Probability of Br';
COMMENT ON COLUMN model_predictions.p_i IS 'Probability of I';
COMMENT ON COLUMN model_predictions.assessment IS 'Of the deposited label: supported, contradicted or cannot_tell';
COMMENT ON COLUMN model_predictions.caveat IS 'Why a site that looks like an ion is not called one';
COMMENT ON COLUMN model_predictions.model_id IS 'The model';

CREATE TABLE model_suspects (
    entry_id VARCHAR NOT NULL,
    chain VARCHAR,
    seq_id INTEGER,
    icode VARCHAR,
    altloc VARCHAR,
    site_no INTEGER,
    deposited VARCHAR,
    predicted VARCHAR,
    verdict VARCHAR,
    confidence FLOAT,
    evidence VARCHAR,
    reasons VARCHAR,
    model_id VARCHAR NOT NULL
);
COMMENT ON TABLE model_suspects IS 'Suspects of the current model and of a pending one';
COMMENT ON COLUMN model_suspects.entry_id IS 'The entry';
COMMENT ON COLUMN model_suspects.chain IS 'Author''s chain';
COMMENT ON COLUMN model_suspects.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN model_suspects.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN model_suspects.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN model_suspects.site_no IS 'Place among the entry''s sites, from 0; unique even where a file repeats a key';
COMMENT ON COLUMN model_suspects.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN model_suspects.predicted IS 'The most probable class';
COMMENT ON COLUMN model_suspects.verdict IS 'What can be said: a class, halide, transition_metal, unknown_heavy or not_monoatomic';
COMMENT ON COLUMN model_suspects.confidence IS 'From 0 to 1; ranks the suspects';
COMMENT ON COLUMN model_suspects.evidence IS 'Strongest kind of evidence: coordinates, density or anomalous';
COMMENT ON COLUMN model_suspects.reasons IS 'Why the label is doubted, in words and numbers';
COMMENT ON COLUMN model_suspects.model_id IS 'The model';

CREATE VIEW predictions AS
SELECT * FROM model_predictions WHERE model_id = (SELECT model_id FROM models WHERE is_current);
COMMENT ON VIEW predictions IS 'One row per site, by the current model, which never saw the labels of the site''s family';
COMMENT ON COLUMN predictions.entry_id IS 'The entry';
COMMENT ON COLUMN predictions.chain IS 'Author''s chain';
COMMENT ON COLUMN predictions.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN predictions.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN predictions.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN predictions.site_no IS 'Place among the entry''s sites, from 0; unique even where a file repeats a key';
COMMENT ON COLUMN predictions.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN predictions.predicted IS 'The most probable class';
COMMENT ON COLUMN predictions.p_water IS 'Probability of water';
COMMENT ON COLUMN predictions.p_na IS 'Probability of Na';
COMMENT ON COLUMN predictions.p_mg IS 'Probability of Mg';
COMMENT ON COLUMN predictions.p_cl IS 'Probability of Cl';
COMMENT ON COLUMN predictions.p_k IS 'Probability of K';
COMMENT ON COLUMN predictions.p_ca IS 'Probability of Ca';
COMMENT ON COLUMN predictions.p_mn IS 'Probability of Mn';
COMMENT ON COLUMN predictions.p_fe IS 'Probability of Fe';
COMMENT ON COLUMN predictions.p_co IS 'Probability of Co';
COMMENT ON COLUMN predictions.p_ni IS 'Probability of Ni';
COMMENT ON COLUMN predictions.p_cu IS 'Probability of Cu';
COMMENT ON COLUMN predictions.p_zn IS 'Probability of Zn';
COMMENT ON COLUMN predictions.p_cd IS 'Probability of Cd';
COMMENT ON COLUMN predictions.p_br IS 'Probability of Br';
COMMENT ON COLUMN predictions.p_i IS 'Probability of I';
COMMENT ON COLUMN predictions.assessment IS 'Of the deposited label: supported, contradicted or cannot_tell';
COMMENT ON COLUMN predictions.caveat IS 'Why a site that looks like an ion is not called one';
COMMENT ON COLUMN predictions.model_id IS 'The model';

CREATE VIEW flagged_sites AS
SELECT * FROM model_suspects WHERE model_id = (SELECT model_id FROM models WHERE is_current);
COMMENT ON VIEW flagged_sites IS 'One row per site whose label the evidence contradicts, by the current model';
COMMENT ON COLUMN flagged_sites.entry_id IS 'The entry';
COMMENT ON COLUMN flagged_sites.chain IS 'Author''s chain';
COMMENT ON COLUMN flagged_sites.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN flagged_sites.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN flagged_sites.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN flagged_sites.site_no IS 'Place among the entry''s sites, from 0; unique even where a file repeats a key';
COMMENT ON COLUMN flagged_sites.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN flagged_sites.predicted IS 'The most probable class';
COMMENT ON COLUMN flagged_sites.verdict IS 'What can be said: a class, halide, transition_metal, unknown_heavy or not_monoatomic';
COMMENT ON COLUMN flagged_sites.confidence IS 'From 0 to 1; ranks the suspects';
COMMENT ON COLUMN flagged_sites.evidence IS 'Strongest kind of evidence: coordinates, density or anomalous';
COMMENT ON COLUMN flagged_sites.reasons IS 'Why the label is doubted, in words and numbers';
COMMENT ON COLUMN flagged_sites.model_id IS 'The model';
