# jobledger replay --what-if examples/what-if.yaml
# Whatever is not named here stays as the ledger has it.

sites:
  local:
    cpus: 16
    memory: 64gb

add_sites:
  cloud:
    cpus: 32
    walltime: 4h
    limits:
      - max_run_res.ncpus=[u:PBS_GENERIC=8]

limits:
  - max_run=[u:PBS_GENERIC=20]

order: fair-share
backfill: true
half_life: 7d
group_shares:
  physics: 3
