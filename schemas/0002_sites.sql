-- What is measured. No index: it would add half to the size, and rows lie together by entry.

CREATE TABLE sites (
    entry_id VARCHAR NOT NULL,
    chain VARCHAR,
    seq_id INTEGER,
    icode VARCHAR,
    altloc VARCHAR,
    site_no INTEGER,
    deposited VARCHAR,
    residue_name VARCHAR,
    oxidation_state FLOAT,
    x DOUBLE,
    y DOUBLE,
    z DOUBLE,
    occupancy FLOAT,
    b_iso FLOAT,
    site_symmetry TINYINT,
    coordination_number SMALLINT,
    coordination_shape VARCHAR,
    valence FLOAT,
    n_carboxy FLOAT,
    n_amide FLOAT,
    n_backbone FLOAT,
    n_water FLOAT,
    n_sulfate FLOAT,
    n_phosphate FLOAT,
    n_sulfide FLOAT,
    n_disulfide FLOAT,
    n_primary_n FLOAT,
    n_secondary_n FLOAT,
    n_tertiary_n FLOAT,
    n_oxygen FLOAT,
    n_nitrogen FLOAT,
    n_carbon FLOAT,
    n_sulfur FLOAT,
    n_chlorine FLOAT,
    bvs_na FLOAT,
    vecsum_na FLOAT,
    bvs_mg FLOAT,
    vecsum_mg FLOAT,
    bvs_k FLOAT,
    vecsum_k FLOAT,
    bvs_ca FLOAT,
    vecsum_ca FLOAT,
    bvs_mn FLOAT,
    vecsum_mn FLOAT,
    bvs_fe FLOAT,
    vecsum_fe FLOAT,
    bvs_co FLOAT,
    vecsum_co FLOAT,
    bvs_ni FLOAT,
    vecsum_ni FLOAT,
    bvs_cu FLOAT,
    vecsum_cu FLOAT,
    bvs_zn FLOAT,
    vecsum_zn FLOAT,
    bvs_cd FLOAT,
    vecsum_cd FLOAT,
    burial FLOAT,
    packing FLOAT,
    exposure FLOAT,
    closest_atom FLOAT,
    closest_carbon FLOAT,
    carbon_close FLOAT,
    apolar_near FLOAT,
    apolar_far FLOAT,
    polar_carbon_near FLOAT,
    polar_carbon_far FLOAT,
    solvent_second_shell FLOAT,
    solvent_third_shell FLOAT,
    acceptors_second_shell FLOAT,
    donors_second_shell FLOAT,
    positive_charge FLOAT,
    negative_charge FLOAT,
    b_water FLOAT,
    b_around FLOAT,
    b_median FLOAT,
    b_solvent FLOAT,
    b_excess_typical FLOAT,
    b_excess_spread FLOAT,
    d_min FLOAT,
    solvent_fraction FLOAT,
    shape VARCHAR,
    electrons FLOAT,
    electrons_error FLOAT,
    fitted_b FLOAT,
    fitted_b_ratio FLOAT,
    mfo_height FLOAT,
    mfo_spread FLOAT,
    fofc_peak FLOAT,
    two_fofc FLOAT,
    b_ratio FLOAT,
    anomalous_peak FLOAT,
    f_double_prime FLOAT,
    f_double_prime_error FLOAT,
    anomalous_neighbour FLOAT,
    phantom_ligands FLOAT
);
COMMENT ON TABLE sites IS 'One row per conformer of a water or monoatomic ion in the first model. Metals inside cofactors, such as haem and Fe-S clusters, are not sites';
COMMENT ON COLUMN sites.entry_id IS 'The entry';
COMMENT ON COLUMN sites.chain IS 'Author''s chain';
COMMENT ON COLUMN sites.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN sites.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN sites.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN sites.site_no IS 'Place among the entry''s sites, from 0; unique even where a file repeats a key';
COMMENT ON COLUMN sites.deposited IS 'What the model says: water, an element or UNX';
COMMENT ON COLUMN sites.residue_name IS 'Residue name in the file';
COMMENT ON COLUMN sites.oxidation_state IS 'Charge that the residue name implies, if any';
COMMENT ON COLUMN sites.x IS 'Cartesian x [Å]';
COMMENT ON COLUMN sites.y IS 'Cartesian y [Å]';
COMMENT ON COLUMN sites.z IS 'Cartesian z [Å]';
COMMENT ON COLUMN sites.occupancy IS 'Deposited occupancy';
COMMENT ON COLUMN sites.b_iso IS 'Deposited B, with any TLS part added [Å²]';
COMMENT ON COLUMN sites.site_symmetry IS 'Symmetry operations that leave the site in place; 1 in a general position';
COMMENT ON COLUMN sites.coordination_number IS 'Ligands of the site as deposited, by the cut-off for each pair of elements';
COMMENT ON COLUMN sites.coordination_shape IS 'Shape of those ligands, or none; empty for a water';
COMMENT ON COLUMN sites.valence IS 'Bond-valence sum of the deposited metal [valence units]';
COMMENT ON COLUMN sites.n_carboxy IS 'Contacts within 3.5 Å: carboxylate oxygens [atoms]';
COMMENT ON COLUMN sites.n_amide IS 'Contacts within 3.5 Å: O and N atoms of primary amides, as in Asn and Gln [atoms]';
COMMENT ON COLUMN sites.n_backbone IS 'Contacts within 3.5 Å: backbone atoms of amino acids [atoms]';
COMMENT ON COLUMN sites.n_water IS 'Contacts within 3.5 Å: solvent sites, waters or ions alike [atoms]';
COMMENT ON COLUMN sites.n_sulfate IS 'Contacts within 3.5 Å: oxygens bonded to sulfur [atoms]';
COMMENT ON COLUMN sites.n_phosphate IS 'Contacts within 3.5 Å: oxygens bonded to phosphorus [atoms]';
COMMENT ON COLUMN sites.n_sulfide IS 'Contacts within 3.5 Å: sulfurs not bonded to sulfur [atoms]';
COMMENT ON COLUMN sites.n_disulfide IS 'Contacts within 3.5 Å: sulfurs bonded to sulfur [atoms]';
COMMENT ON COLUMN sites.n_primary_n IS 'Contacts within 3.5 Å: nitrogens with one bonded heavy atom [atoms]';
COMMENT ON COLUMN sites.n_secondary_n IS 'Contacts within 3.5 Å: nitrogens with two bonded heavy atoms [atoms]';
COMMENT ON COLUMN sites.n_tertiary_n IS 'Contacts within 3.5 Å: nitrogens with three bonded heavy atoms [atoms]';
COMMENT ON COLUMN sites.n_oxygen IS 'Contacts within 3.5 Å: oxygens, solvent sites included [atoms]';
COMMENT ON COLUMN sites.n_nitrogen IS 'Contacts within 3.5 Å: nitrogens [atoms]';
COMMENT ON COLUMN sites.n_carbon IS 'Contacts within 3.5 Å: carbons that no nearer atom hides [atoms]';
COMMENT ON COLUMN sites.n_sulfur IS 'Contacts within 3.5 Å: sulfurs [atoms]';
COMMENT ON COLUMN sites.n_chlorine IS 'Contacts within 3.5 Å: chlorines of ligands [atoms]';
COMMENT ON COLUMN sites.bvs_na IS 'Bond-valence sum within 3.5 Å if the site were Na [valence units]';
COMMENT ON COLUMN sites.vecsum_na IS 'Length of the vector sum of those valences for Na, over their sum';
COMMENT ON COLUMN sites.bvs_mg IS 'Bond-valence sum within 3.5 Å if the site were Mg [valence units]';
COMMENT ON COLUMN sites.vecsum_mg IS 'Length of the vector sum of those valences for Mg, over their sum';
COMMENT ON COLUMN sites.bvs_k IS 'Bond-valence sum within 3.5 Å if the site were K [valence units]';
COMMENT ON COLUMN sites.vecsum_k IS 'Length of the vector sum of those valences for K, over their sum';
COMMENT ON COLUMN sites.bvs_ca IS 'Bond-valence sum within 3.5 Å if the site were Ca [valence units]';
COMMENT ON COLUMN sites.vecsum_ca IS 'Length of the vector sum of those valences for Ca, over their sum';
COMMENT ON COLUMN sites.bvs_mn IS 'Bond-valence sum within 3.5 Å if the site were Mn [valence units]';
COMMENT ON COLUMN sites.vecsum_mn IS 'Length of the vector sum of those valences for Mn, over their sum';
COMMENT ON COLUMN sites.bvs_fe IS 'Bond-valence sum within 3.5 Å if the site were Fe [valence units]';
COMMENT ON COLUMN sites.vecsum_fe IS 'Length of the vector sum of those valences for Fe, over their sum';
COMMENT ON COLUMN sites.bvs_co IS 'Bond-valence sum within 3.5 Å if the site were Co [valence units]';
COMMENT ON COLUMN sites.vecsum_co IS 'Length of the vector sum of those valences for Co, over their sum';
COMMENT ON COLUMN sites.bvs_ni IS 'Bond-valence sum within 3.5 Å if the site were Ni [valence units]';
COMMENT ON COLUMN sites.vecsum_ni IS 'Length of the vector sum of those valences for Ni, over their sum';
COMMENT ON COLUMN sites.bvs_cu IS 'Bond-valence sum within 3.5 Å if the site were Cu [valence units]';
COMMENT ON COLUMN sites.vecsum_cu IS 'Length of the vector sum of those valences for Cu, over their sum';
COMMENT ON COLUMN sites.bvs_zn IS 'Bond-valence sum within 3.5 Å if the site were Zn [valence units]';
COMMENT ON COLUMN sites.vecsum_zn IS 'Length of the vector sum of those valences for Zn, over their sum';
COMMENT ON COLUMN sites.bvs_cd IS 'Bond-valence sum within 3.5 Å if the site were Cd [valence units]';
COMMENT ON COLUMN sites.vecsum_cd IS 'Length of the vector sum of those valences for Cd, over their sum';
COMMENT ON COLUMN sites.burial IS 'Built atoms, solvent aside, within about 5.6 Å [atoms]';
COMMENT ON COLUMN sites.packing IS 'Built atoms, solvent aside, within about 4.5 Å [atoms]';
COMMENT ON COLUMN sites.exposure IS '0 where built atoms surround the site, 1 where all lie to one side';
COMMENT ON COLUMN sites.closest_atom IS 'Distance to the closest atom, or 6 [Å]';
COMMENT ON COLUMN sites.closest_carbon IS 'Distance to the closest carbon or oxyanion centre, or 6 [Å]';
COMMENT ON COLUMN sites.carbon_close IS 'Carbons within about 3.3 Å [atoms]';
COMMENT ON COLUMN sites.apolar_near IS 'Carbons bonded only to carbon, within about 3.7 Å [atoms]';
COMMENT ON COLUMN sites.apolar_far IS 'Carbons bonded only to carbon, at about 3.7 to 4.6 Å [atoms]';
COMMENT ON COLUMN sites.polar_carbon_near IS 'C-H groups next to N, O or S, within about 3.6 Å [atoms]';
COMMENT ON COLUMN sites.polar_carbon_far IS 'C-H groups next to N, O or S, at about 3.6 to 4.4 Å [atoms]';
COMMENT ON COLUMN sites.solvent_second_shell IS 'Solvent sites at about 3.9 to 4.8 Å [sites]';
COMMENT ON COLUMN sites.solvent_third_shell IS 'Solvent sites at about 4.8 to 5.6 Å [sites]';
COMMENT ON COLUMN sites.acceptors_second_shell IS 'Hydrogen-bond acceptors at about 3.9 to 5 Å [atoms]';
COMMENT ON COLUMN sites.donors_second_shell IS 'N-H donors at about 3.9 to 5 Å [atoms]';
COMMENT ON COLUMN sites.positive_charge IS 'Formal positive charge within about 5.6 Å, sites aside [e]';
COMMENT ON COLUMN sites.negative_charge IS 'Formal negative charge within about 5.6 Å, sites aside [e]';
COMMENT ON COLUMN sites.b_water IS 'B at which a full water would scatter like the deposited atom [Å²]';
COMMENT ON COLUMN sites.b_around IS 'Geometric mean B of the built atoms around, nearer ones first [Å²]';
COMMENT ON COLUMN sites.b_median IS 'Median B of the entry''s built atoms, solvent aside [Å²]';
COMMENT ON COLUMN sites.b_solvent IS 'Median b_water of the entry''s sites [Å²]';
COMMENT ON COLUMN sites.b_excess_typical IS 'Median of ln(b_water / b_around) over the entry''s sites';
COMMENT ON COLUMN sites.b_excess_spread IS 'Robust standard deviation of the same';
COMMENT ON COLUMN sites.d_min IS 'Resolution that the model states, or 2 [Å]';
COMMENT ON COLUMN sites.solvent_fraction IS 'Sites as a share of the entry''s non-hydrogen atoms';
COMMENT ON COLUMN sites.shape IS 'Shape of the contacts within 2.9 Å, or none';
COMMENT ON COLUMN sites.electrons IS 'Eight times the occupancy of an oxygen fitted to the data [e]';
COMMENT ON COLUMN sites.electrons_error IS 'Standard error of the electron count [e]';
COMMENT ON COLUMN sites.fitted_b IS 'B factor fitted together with the electron count [Å²]';
COMMENT ON COLUMN sites.fitted_b_ratio IS 'Fitted B over that of the surrounding atoms';
COMMENT ON COLUMN sites.mfo_height IS 'Height of a Gaussian fitted to the mFo map [sigma]';
COMMENT ON COLUMN sites.mfo_spread IS 'Exponent of that Gaussian: larger is narrower [1/Å²]';
COMMENT ON COLUMN sites.fofc_peak IS 'mFo-DFc map at the site, refined as a full water [sigma]';
COMMENT ON COLUMN sites.two_fofc IS '2mFo-DFc map at the site [sigma]';
COMMENT ON COLUMN sites.b_ratio IS 'B of the site refined as a full water, over the mean of all sites';
COMMENT ON COLUMN sites.anomalous_peak IS 'Anomalous difference map at the site [sigma]';
COMMENT ON COLUMN sites.f_double_prime IS 'Occupancy times f'''', from the anomalous differences [e]';
COMMENT ON COLUMN sites.f_double_prime_error IS 'Standard error of that estimate [e]';
COMMENT ON COLUMN sites.anomalous_neighbour IS 'Part of the anomalous peak that spills over from heavier atoms and sites nearby [sigma]';
COMMENT ON COLUMN sites.phantom_ligands IS 'Sites within 3.2 Å whose 2mFo-DFc is under 0.9 sigma';

CREATE TYPE partner_kind AS ENUM (
    'solvent', 'backbone_o', 'carboxylate_o', 'amide_o', 'carbonyl_o', 'hydroxyl_o', 'ether_o',
    'phosphate_o', 'sulfate_o', 'backbone_n', 'amide_n', 'ammonium_n', 'guanidinium_n',
    'imidazole_n', 'donor_n', 'acceptor_n', 'tertiary_n', 'thiol_s', 'thioether_s', 'halogen',
    'metal'
);

CREATE TABLE contacts (
    entry_id VARCHAR NOT NULL,
    chain VARCHAR,
    seq_id INTEGER,
    icode VARCHAR,
    altloc VARCHAR,
    site_no INTEGER,
    of_ion BOOLEAN,
    contact_no TINYINT,
    partner_chain VARCHAR,
    partner_seq_id INTEGER,
    partner_icode VARCHAR,
    partner_altloc VARCHAR,
    partner_residue VARCHAR,
    partner_atom VARCHAR,
    partner_element VARCHAR,
    symmetry VARCHAR,
    is_ligand BOOLEAN,
    kind partner_kind,
    distance FLOAT,
    dx FLOAT,
    dy FLOAT,
    dz FLOAT,
    weight FLOAT,
    b_partner FLOAT,
    axis_angle SMALLINT,
    plane_angle SMALLINT,
    partner_valence FLOAT
);
COMMENT ON TABLE contacts IS 'One row per partner of a site: the nearest atoms that could bind it, with symmetry';
COMMENT ON COLUMN contacts.entry_id IS 'The entry';
COMMENT ON COLUMN contacts.chain IS 'Author''s chain';
COMMENT ON COLUMN contacts.seq_id IS 'Author''s residue number';
COMMENT ON COLUMN contacts.icode IS 'Insertion code, or empty';
COMMENT ON COLUMN contacts.altloc IS 'Alternate conformer, or empty';
COMMENT ON COLUMN contacts.site_no IS 'Place among the entry''s sites, from 0; unique even where a file repeats a key';
COMMENT ON COLUMN contacts.of_ion IS 'Whether the site is deposited as anything but water. Asking for it spares reading the waters'' rows';
COMMENT ON COLUMN contacts.contact_no IS 'Rank by distance; 0 is the nearest';
COMMENT ON COLUMN contacts.partner_chain IS 'Partner''s chain';
COMMENT ON COLUMN contacts.partner_seq_id IS 'Partner''s residue number';
COMMENT ON COLUMN contacts.partner_icode IS 'Partner''s insertion code, or empty';
COMMENT ON COLUMN contacts.partner_altloc IS 'Partner''s alternate conformer, or empty';
COMMENT ON COLUMN contacts.partner_residue IS 'Partner''s residue name';
COMMENT ON COLUMN contacts.partner_atom IS 'Partner''s atom name';
COMMENT ON COLUMN contacts.partner_element IS 'Partner''s element';
COMMENT ON COLUMN contacts.symmetry IS 'Operation that takes the partner from its place in the file to the site';
COMMENT ON COLUMN contacts.is_ligand IS 'Whether it counts in the coordination number of the site as deposited';
COMMENT ON COLUMN contacts.kind IS 'Chemical kind of the partner; every water and ion is solvent';
COMMENT ON COLUMN contacts.distance IS 'Distance to the partner [Å]';
COMMENT ON COLUMN contacts.dx IS 'Offset from site to partner along x [Å]';
COMMENT ON COLUMN contacts.dy IS 'Offset along y [Å]';
COMMENT ON COLUMN contacts.dz IS 'Offset along z [Å]';
COMMENT ON COLUMN contacts.weight IS 'Share of the time for which the partner is there with the site';
COMMENT ON COLUMN contacts.b_partner IS 'Partner''s B; water-equivalent if it is a site [Å²]';
COMMENT ON COLUMN contacts.axis_angle IS 'Angle of the site from the axis of the partner''s bonds [degrees]';
COMMENT ON COLUMN contacts.plane_angle IS 'Angle of the site out of the plane of those bonds [degrees]';
COMMENT ON COLUMN contacts.partner_valence IS 'The partner''s bvs_na if it is a site, else 0 [valence units]';
