# One worker job. Add your site's queue, account and interface: see dask-jobqueue's manual.
jobqueue:
  slurm:
    name: ionsurvey
    cores: 8
    processes: 8  # as many as cores: gemmi holds the GIL, so each worker has one thread
    memory: 32GiB
    walltime: "24:00:00"
